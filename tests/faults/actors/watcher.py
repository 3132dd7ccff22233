"""A watcher that keeps hanging up and resuming elsewhere."""

import contextlib
import time
from collections import deque

from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.event_pb2 import CAUSE_SNAPSHOT
from tests.faults.actors import work

_ALL = {"workspace": "*", "environment": "*"}
WATCHES = [
    {"scope": work.RICH},
    {"scope": _ALL, "token": "globex"},
    {"scope": _ALL, "token": "acme", "endings_only": True},
    {"scope": work.FREE, "filter": {"tags": {"colour": "red"}, "done": False}},
    {"scope": work.RICH, "filter": {"states": [pb.STATE_QUEUED, pb.STATE_AWAITING_APPROVAL]}},
    {"scope": work.POOR, "filter": {"kinds": [pb.KIND_GENERATION], "names": [work.QUEUED]}},
    {"scope": work.FREE, "filter": {"roots_only": True, "kinds": [pb.KIND_JOB]}},
]


class Watcher:
    def __init__(self, caller, watch, keep_events):
        self._caller, self._watch, self._keep_events = caller, watch, keep_events
        self._cursors = deque(maxlen=200)
        self._log_id = ""

    def step(self):
        caller, random = self._caller, self._caller.random
        resume = {}
        if self._cursors and caller.chance(0.9):
            cursor = self._cursors[-1] if caller.chance(0.7) else random.choice(self._cursors)
            resume = {"after_revision": cursor, "log_id": self._log_id}
        self._cursors.clear()
        if resume:
            self._cursors.append(cursor)
        self._follow(resume, hang_up_at=time.monotonic() + random.expovariate(0.7))
        caller.move()
        # A long pause lets retention overtake the cursor, or nearly.
        time.sleep(self._keep_events * random.uniform(0.8, 1.6) if caller.chance(0.08) else 0.1)

    def _follow(self, resume, hang_up_at):
        answers = self._caller.stream("Watch", seconds=10, **self._watch, **resume)
        with contextlib.closing(answers):
            for response, reason in answers:
                if response is None:
                    if reason in ("REVISION_COMPACTED", "LOG_REPLACED"):
                        self._cursors.clear()
                    return
                self._log_id = response.log_id
                if response.HasField("revision"):
                    live = [it.revision for it in response.events if it.cause != CAUSE_SNAPSHOT]
                    # Events that complete a snapshot are no place to resume from.
                    self._cursors.extend([*live * bool(self._cursors), response.revision])
                if time.monotonic() > hang_up_at:
                    return
