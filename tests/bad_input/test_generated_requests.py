"""Whatever is sent, the answer is a proper one, and whatever was accepted can be used."""

import pytest

from runwatch.v1.update_pb2 import Update
from tests.bad_input import wire
from tests.bad_input.situations import SITUATIONS
from tests.bad_input.trial import Trial
from tests.support.api import Api

# Unless all of these happen, the requests are too wild, or too tame, to prove anything.
EXPECTED = {
    *((name, verdict) for name in wire.METHODS for verdict in ("accepted", "refused")),
    *Update.DESCRIPTOR.fields_by_name,
} - {
    ("DeleteOperation", "accepted"),
    ("GetReceiptKeys", "refused"),
    ("WhoAmI", "refused"),
    # It answers an odd token by calling it lost.
    ("Heartbeat", "refused"),
    # No generated URL is accepted, since the server would then connect to it.
    *(
        (name, "accepted")
        for name in ("CreateWebhook", "DeleteWebhook", "ListDeliveries", "Redeliver")
    ),
    ("RotateWebhookSecret", "accepted"),
}


def what_happens(server, workspace, situation, seed):
    with Api(server.address, f"{workspace}-{seed}") as api:
        trial = Trial(api, seed)
        trial.run(situation)
    return trial.happened


@pytest.mark.slow
def test_every_rpc_on_claimed_work(server, workspace):
    claimed = next(s for s in SITUATIONS if s.claimed and s.state == "RUNNING")
    happened = what_happens(server, workspace, claimed, seed=0)
    assert {("Report", "accepted"), ("Report", "refused")} <= happened


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_every_rpc_in_every_state(server, workspace):
    seeds = iter(range(100, 200))
    missing = set(EXPECTED)
    for situation in SITUATIONS:
        missing -= what_happens(server, workspace, situation, next(seeds))
    # A change to the contract deals the cards anew, and a rare case may need another round.
    for situation in [s for s in reversed(SITUATIONS) if s.updates and not s.claimed] * 4:
        if missing:
            missing -= what_happens(server, workspace, situation, next(seeds))
    assert not missing


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_every_rpc_on_postgres(postgres_server, workspace):
    # The rules are the same on both databases, so a fifth of the states will do.
    happened = set()
    for seed, situation in enumerate(SITUATIONS[::5], 200):
        happened |= what_happens(postgres_server, workspace, situation, seed)
    assert {(name, "accepted") for name in ("Create", "Report", "Append", "List")} <= happened
