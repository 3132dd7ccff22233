"""The writes that wait for the writer: which are refused, and which go into the next commit."""

import asyncio
import threading
import time
from collections import Counter, deque
from typing import Any

from runwatch.shared.errors import Overloaded, ShuttingDown
from runwatch_server.common import bounds, telemetry
from runwatch_server.kernel.fair_queue import FairQueue, current_workspace, sheddable
from runwatch_server.kernel.write import Write

_BATCH_COMMANDS = 1000
_BATCH_BYTES = 4 * bounds.MIB
_QUEUE_BYTES = 64 * bounds.MIB
# While retention is behind, it gets this many seconds of the writer for each that callers get.
# Deleting a row takes less time than writing it did, so no load can outrun retention.
_RETENTION_SHARE = 2
# A longer commit has waited for the database, which earns neither side any time.
_LONGEST_COMMIT_SECONDS = 1.0


class Job:
    __slots__ = ("commands", "future", "queued_at", "repeats", "size", "workspace", "write")

    def __init__(
        self, write: Write[Any], size: int, future: asyncio.Future[Any], *, repeats: bool = False
    ) -> None:
        self.write = write
        self.commands = write.commands
        self.size = size
        self.future = future
        # It is a step of retention, which is run again for as long as it returns True.
        self.repeats = repeats
        self.workspace = current_workspace.get()
        self.queued_at = time.monotonic()


class _Backlog:
    """How much each workspace has waiting, in one unit."""

    def __init__(self, limit: int) -> None:
        self.total = 0
        self._limit = limit
        self._shares: Counter[str] = Counter()

    def add(self, workspace: str, amount: int) -> None:
        self.total += amount
        self._shares[workspace] += amount
        if not self._shares[workspace]:
            del self._shares[workspace]

    def has_room(self, workspace: str) -> bool:
        """A workspace that has little waiting is not shed for the backlog of the others."""
        if self.total < self._limit:
            return True
        little = 2 * len(self._shares) * self._shares[workspace] < self._limit
        return little and self.total < 2 * self._limit


class WriteQueue:
    """The event loop puts jobs in, and the writer's thread takes them out."""

    def __init__(self, max_commands: int) -> None:
        # It guards the fields below it.
        self._arrival = threading.Condition()
        self._urgent: FairQueue[Job] = FairQueue()
        self._ordinary: FairQueue[Job] = FairQueue()
        self._retention: deque[Job] = deque()
        self._taken: list[Job] = []
        self._max_commands = max_commands
        self._commands, self._bytes = _Backlog(max_commands), _Backlog(_QUEUE_BYTES)
        self._depth = 0
        self._closing = False
        # How many seconds of the writer's time retention is owed, and when the batch was taken.
        self._owed = self._taken_at = 0.0
        telemetry.QUEUE_DEPTH.set_function(lambda: self._depth)

    def put(self, job: Job) -> None:
        with self._arrival:
            if self._closing:
                raise ShuttingDown("the server is stopping; try again, or try another replica")
            if sheddable.get() and not (job.write.urgent or self._has_room(job.workspace)):
                raise Overloaded("too many writes are waiting; try again after a pause")
            if job.repeats:
                self._retention.append(job)
            else:
                (self._urgent if job.write.urgent else self._ordinary).put(job.workspace, job)
                self._count(job, +1)
            self._arrival.notify()
        # OVERLOADED says that a call has changed nothing, which may be untrue from here on.
        sheddable.set(False)

    def take(self) -> list[Job]:
        """Takes what is waiting now, and never waits to fill a batch. It is empty once closed."""
        with self._arrival:
            self._finish_batch()
            while not (self._urgent or self._ordinary or self._retention or self._closing):
                self._arrival.wait()
            # Each queue has a budget of its own, so that a flood of heartbeats starves no one.
            self._take_from(self._urgent)
            if self._retention and not self._closing and (self._owed > 0 or not self._ordinary):
                self._owed = max(0, self._owed)
                self._taken.append(self._retention.popleft())
            else:
                self._take_from(self._ordinary)
            self._taken_at = time.monotonic()
            return self._taken

    def put_back(self, jobs: list[Job]) -> None:
        """They keep their place, but heartbeats that have come meanwhile go before them."""
        with self._arrival:
            for job in reversed(jobs):
                self._ordinary.put_back(job.workspace, job)
                self._count(job, +1)
            left = set(jobs)
            self._taken = [job for job in self._taken if job not in left]

    def repeat(self, job: Job) -> None:
        with self._arrival:
            job.queued_at = time.monotonic()
            self._retention.append(job)

    def clear(self) -> list[Job]:
        """Returns every job that is unanswered, among them those that the writer has in hand."""
        with self._arrival:
            jobs = [*self._taken, *self._urgent, *self._ordinary, *self._retention]
            for queue in (self._urgent, self._ordinary, self._retention):
                queue.clear()
            self._depth = 0
            self._commands, self._bytes = _Backlog(self._max_commands), _Backlog(_QUEUE_BYTES)
        return jobs

    def close(self) -> None:
        with self._arrival:
            self._closing = True
            self._arrival.notify()

    def _has_room(self, workspace: str) -> bool:
        return self._commands.has_room(workspace) and self._bytes.has_room(workspace)

    def _count(self, job: Job, sign: int) -> None:
        self._depth += sign * job.commands
        # The server's own writes are few for each task, and must not get callers refused.
        if job.workspace:
            self._commands.add(job.workspace, sign * job.commands)
            self._bytes.add(job.workspace, sign * job.size)

    def _finish_batch(self) -> None:
        seconds = min(time.monotonic() - self._taken_at, _LONGEST_COMMIT_SECONDS)
        if not self._retention:
            self._owed = 0
        elif self._taken:
            self._owed += -seconds if self._taken[-1].repeats else _RETENTION_SHARE * seconds
        for job in self._taken:
            self._ordinary.move_back(job.workspace)
        self._taken = []

    def _take_from(self, queue: FairQueue[Job]) -> None:
        commands = size = 0
        while queue and size < _BATCH_BYTES:
            if commands and commands + queue.peek().commands > _BATCH_COMMANDS:
                return
            self._taken.append(job := queue.take())
            self._count(job, -1)
            commands += job.commands
            size += job.size
