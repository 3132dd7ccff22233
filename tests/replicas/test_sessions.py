"""A session's calls may each go to another replica."""

import secrets

import pytest

from runwatch.shared.errors import WrongState
from runwatch.v1 import operation_pb2 as pb
from tests.acceptance.test_sessions import claim, next_notice
from tests.support.clock import wait_for_timers

pytestmark = pytest.mark.slow

BRIEF = {"duration": {"seconds": 2}}


@pytest.fixture
def session():
    return secrets.token_hex(16)


@pytest.mark.parametrize("cancelling", ["with the claim", "with the stream"])
def test_a_notice_reaches_the_stream_on_another_replica(a, b, session, cancelling):
    with b.OpenSession(session_id=session) as stream:
        next(stream)
        a.create("a")
        token = claim(a, session, 1).claim_token
        (a if cancelling == "with the claim" else b).Cancel(id="a")
        notice = next_notice(stream)
    assert (notice.claim_token, notice.lost) == (token, False)
    assert notice.operation.cancel_requested


def test_a_call_that_is_settled_on_one_replica_is_over_on_the_other(a, b, session):
    a.create("a")
    assert claim(a, session, 1).claim_token
    b.RenewSession(session_id=session, settled_call=2)
    assert (a.get("a").state, a.get("a").attempt) == (pb.STATE_QUEUED, 1)
    with pytest.raises(WrongState, match="settled"):
        claim(a, session, 2)


def test_every_replica_lists_a_worker_from_its_first_claim_until_it_has_gone(a, b, session):
    def listed(api):
        return [(it.places, it.active) for it in api.ListWorkers().workers if it.name == session]

    asking = {"lease": {"worker": session}, "session": {"id": session, "places": 3}}
    assert not a.Claim(**asking).claim_token
    assert listed(b) == listed(a) == [(3, 0)]
    a.create()
    assert b.Claim(**asking).claim_token
    assert listed(a) == listed(b) == [(3, 1)]
    a.RenewSession(session_id=session, gone=True)
    assert listed(b) == listed(a) == []


def test_a_streams_leases_end_with_its_replica_unless_it_is_opened_elsewhere(
    postgres, start_replicas, connect
):
    doomed, survivor = start_replicas(postgres.create_database())
    there, here = connect(doomed), connect(survivor)
    dead, moving = (secrets.token_hex(16) for _ in range(2))
    with there.OpenSession(session_id=dead) as one, there.OpenSession(session_id=moving) as other:
        next(one), next(other)
        for id, session in (("dead", dead), ("moving", moving)):
            here.create(id)
            token = claim(here, session, lease=BRIEF).claim_token
        wait_for_timers(here, 2.5)
        assert {it.id for it in here.list(done=False)} == {"dead", "moving"}
        doomed.kill()

    with here.OpenSession(session_id=moving, claim_tokens=[token]) as stream:
        assert not next_notice(stream).lost
        assert here.get("dead", wait_seconds=20).failure.code == "worker_lost"
        wait_for_timers(here, 1)
        here.Cancel(id="moving")
        notice = next_notice(stream)
    assert (notice.lost, notice.operation.cancel_requested) == (False, True)
