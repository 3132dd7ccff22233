"""A worker on a session. It also loses answers, gives up on calls, and falls silent."""

import contextlib
import itertools
import time

from tests.faults import stamps
from tests.faults.actors import work
from tests.faults.actors.worker import Worker


class SessionWorker(Worker):
    """`step` and `listen` run on two threads, each with a caller of its own."""

    def __init__(self, caller, listener, workspace):
        super().__init__(caller, workspace)
        self._listener = listener
        self._id = f"the-session-of-{caller.unique()}"
        self._calls = 0
        self._left = []
        # The listener writes these, by token, and `step` acts on them.
        self._notices = {}

    def step(self):
        caller = self._caller
        for task in list(self._hand):
            if notice := self._notices.pop(task.claim_token, None):
                task.cancel_requested |= notice.operation.cancel_requested
                if notice.lost:
                    self._stop(task)
        super().step()
        if caller.chance(0.1):
            self._heartbeat()
        if caller.chance(0.08):
            self._claim_too_late()
        if self._hand and caller.chance(0.05):
            self._abandon(self._random.choice(self._hand))
        if self._hand and caller.chance(0.03):
            # Only the stream can keep its leases meanwhile.
            time.sleep(self._random.uniform(1, 2.5))

    def listen(self):
        listener = self._listener
        fields = {"session_id": self._id, "claim_tokens": self._tokens()}
        hang_up_at = time.monotonic() + listener.random.expovariate(0.4)
        answers = listener.stream("OpenSession", self._everywhere, 10, **fields)
        with contextlib.closing(answers):
            for response, _ in answers:
                if response is None or time.monotonic() > hang_up_at:
                    break
                self._notices.update((notice.claim_token, notice) for notice in response.notices)
                if listener.chance(0.1):
                    # This gives up on the call in flight, and races with its answer.
                    self._renew(listener, self._tokens())
        listener.move()
        time.sleep(1.5 if listener.chance(0.3) else 0.05)

    def _tokens(self):
        return [task.claim_token for task in self._hand.copy()]

    def _new_lease(self):
        self._calls += 1
        # The claims of a call without a number count as received.
        session = {"id": self._id, "call": self._calls * self._caller.chance(0.9), "places": 8}
        return super()._new_lease() | {"session": session}

    def _hold(self, claim):
        if claim and claim.claim_token and self._caller.chance(0.2):
            return True
        return super()._hold(claim)

    def _claim_too_late(self):
        """As if the request had been held up on its way, until the worker had given up on it."""
        lease = self._new_lease()
        self._heartbeat()
        if self._caller.chance(0.5):
            self._create(self._random.choice(self._scopes), lease)
        else:
            wanted = {"filter": {"names": [work.QUEUED]}}
            self._hold(self._write("Claim", self._everywhere, lease | wanted))

    def _abandon(self, task):
        super()._abandon(task)
        if self._caller.chance(0.7):
            self._left.append(task.claim_token)

    def _heartbeat(self):
        tokens, left, self._left = self._tokens(), self._left, []
        self._heed(self._renew(self._caller, tokens, left_tokens=left))
        if self._caller.chance(0.1):
            # Under another workspace's token, this must settle nothing.
            (other,) = set(work.WORKSPACES) - {self._everywhere["workspace"]}
            fields = {"session_id": self._id, "settled_call": self._calls + 3}
            self._caller.call("RenewSession", None, token=other, claim_tokens=tokens, **fields)

    def _renew(self, caller, tokens, **fields):
        fields |= {"session_id": self._id, "settled_call": self._calls}
        return caller.call("RenewSession", self._everywhere, claim_tokens=tokens, **fields).response


def lose_answers(caller):
    """Loses the claim on one operation, up to the four times that use an attempt."""
    id, session = _begin(caller)
    tokens = []
    for call in range(1, caller.random.choice([1, 1, 4]) + 1):
        tokens += _claim(caller, id, {"id": session, "call": call}, seconds=5)
        caller.call("RenewSession", work.FREE, session_id=session, settled_call=call)
    with _stream(caller, session, tokens) as answers:
        next(answers)


def fall_silent(caller):
    """Leaves a claim to its stream alone, unless it takes it out of the session first."""
    id, session = _begin(caller)
    with _stream(caller, session) as answers:
        next(answers)
        tokens = _claim(caller, id, {"id": session, "call": 1}, seconds=1)
        if caller.chance(0.5):
            left = {"left_tokens": tokens, "settled_call": 1}
            caller.call("RenewSession", work.FREE, session_id=session, **left)
        # An idle stream speaks about once a second.
        list(itertools.islice(answers, 3))


def lose_and_fall_silent(caller):
    lose_answers(caller)
    fall_silent(caller)


def _begin(caller):
    """Returns the ids of a new operation and of a new session."""
    id = caller.unique()
    policy = {"max_attempts": 2, "retry_delay": {"nanos": 1000}, "timeout": work.duration(10)}
    spec = stamps.on_spec({"id": id, "name": work.TRACKED, "policy": policy}, id)
    caller.call("Create", work.FREE, spec=spec, request_id=id)
    return id, f"the-session-of-{id}"


def _claim(caller, id, session, seconds):
    """Returns its token, if any, in a list. The next call goes to another replica."""
    stamp = caller.unique()
    fields = {"lease": stamps.lease(stamp, seconds), "session": session, "request_id": stamp}
    claim, _ = caller.call("Claim", work.FREE, filter={"ids": [id]}, **fields)
    caller.move()
    return [claim.claim_token] if claim and claim.claim_token else []


def _stream(caller, session, tokens=()):
    fields = {"session_id": session, "claim_tokens": tokens}
    return contextlib.closing(caller.stream("OpenSession", work.FREE, 10, **fields))
