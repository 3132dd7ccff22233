"""The script of the sample in which a worker has a session."""

import contextlib

from tests.faults import stamps
from tests.faults.actors.work import RICH
from tests.faults.script import Script

SESSION = "the-session-of-the-sample"


class Sessions(Script):
    def claim_in_session(self, id, call, seconds=600):
        self.create(id, policy={"max_attempts": 2})
        fields = {"lease": stamps.lease(id, seconds), "session": {"id": SESSION, "call": call}}
        answer = self._call("Claim", RICH, filter={"ids": [id]}, request_id=id, **fields)
        return answer.response and answer.response.claim_token

    def renew(self, *tokens, **fields):
        self._call("RenewSession", RICH, session_id=SESSION, claim_tokens=tokens, **fields)

    def settled_calls(self):
        arrived = self.claim_in_session("arrived", 1)
        lost = self.claim_in_session("lost", 2)
        under_way = self.claim_in_session("under-way", 5)
        self.renew(arrived, settled_call=3)
        self.claim_in_session("late", 3)
        self._call("Cancel", RICH, id="arrived")
        self.renew(arrived, lost, settled_call=4)
        self.report("under-way", under_way, "under-way ends", {"succeed": {}})
        with self._stream(arrived, lost):
            self.report("arrived", arrived, "arrived ends", {"cancelled": {}})

    def silence(self):
        """The stream keeps one lease for twice its length, and not the one that has left."""
        with self._stream():
            self.claim_in_session("silent", 6, seconds=1)
            self.renew(left_tokens=[self.claim_in_session("left", 7, seconds=1)])
            self.create("witness", policy={"timeout": {"seconds": 2}})
            self._call("Get", RICH, id="witness", wait_seconds=30)

    @contextlib.contextmanager
    def _stream(self, *tokens):
        fields = {"session_id": SESSION, "claim_tokens": tokens}
        with contextlib.closing(self._caller.stream("OpenSession", RICH, 60, **fields)) as answers:
            next(answers)
            yield
