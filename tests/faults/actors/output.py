"""Work that has much to say, and readers who keep hanging up and resuming elsewhere."""

import contextlib
import time

from runwatch.v1 import operation_pb2 as pb
from tests.faults import stamps
from tests.faults.actors import work
from tests.faults.history import RETRIED

_CHATTY = "chatty"
_FOLLOWED = [
    *[(work.FREE, _CHATTY, [pb.STATE_RUNNING])] * 3,
    (work.RICH, work.QUEUED, [pb.STATE_RUNNING]),
    # The newest of these are mostly still winding down.
    (work.FREE, work.OVERRUN, [pb.STATE_FAILED, pb.STATE_TIMED_OUT]),
]


def chatter(caller):
    """Does one run in two attempts, and appends in each with every claim token that it has had."""
    id, tokens = caller.unique(), []
    policy = {"max_attempts": 2, "retry_delay": work.duration(0), "timeout": work.duration(20)}
    policy["cancel_grace"] = work.duration(1)
    spec = stamps.on_spec({"id": id, "name": _CHATTY, "policy": policy}, id)
    caller.call("Create", work.FREE, spec=spec, request_id=id)
    for ending in ({"fail": {"code": "flaky", "retryable": True}}, {"succeed": {}}):
        stamp = caller.unique()
        fields = {"filter": {"ids": [id]}, "lease": stamps.lease(stamp, 3), "request_id": stamp}
        claim, _ = caller.call("Claim", work.FREE, **fields)
        if claim is None or not claim.claim_token:
            return
        tokens.append(claim.claim_token)
        for token in [*tokens, *tokens[-1:] * caller.random.randint(0, 5)]:
            output = stamps.append(caller.unique(), *work.new_output(caller.random))
            caller.call("Append", work.FREE, id=id, claim_token=token, **output)
            caller.move()
            time.sleep(0.02)
        report = stamps.report(caller.unique(), ending)
        caller.call("Report", work.FREE, id=id, claim_token=token, **report)
        caller.call("Append", work.FREE, id=id, claim_token=token, **output)


def follow(caller):
    """Reads one operation's output to its end, or for a few seconds without a fault."""
    random = caller.random
    scope, name, states = random.choice(_FOLLOWED)
    if not (found := caller.newest(scope, 2, states=states, names=[name])):
        time.sleep(0.1)
        return
    streams = random.choice([[], [], ["stdout"], work.STREAMS])
    fields = {"id": random.choice(found).id, "streams": streams, "with_points": caller.chance(0.5)}
    positions, give_up_at = [0], time.monotonic() + 4
    while time.monotonic() < give_up_at:
        position = positions[-1] if caller.chance(0.8) else random.choice(positions)
        start = {"after_position": position, "follow": caller.chance(0.8)}
        with contextlib.closing(
            caller.stream("ReadOutput", scope, 3, **fields, **start)
        ) as answers:
            for response, reason in answers:
                if reason == "NOT_FOUND" or (response and response.done):
                    return
                if response:
                    positions += [*(chunk.position for chunk in response.chunks), response.position]
                elif reason == "LOG_REPLACED":
                    positions = [known for known in positions if known < position] or [0]
                elif reason in RETRIED:
                    give_up_at = time.monotonic() + 4
                if caller.chance(0.2):
                    break
        caller.move()
        time.sleep(0.05)
