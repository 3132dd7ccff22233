"""What one process has to tell the server about one task. It is sent in the background."""

import logging
import time
from collections.abc import Awaitable, Callable

from runwatch._transport.caller import Caller
from runwatch._transport.threads import THREADS, drive
from runwatch._worker.backlog import Backlog
from runwatch.shared.errors import CallError, Overloaded
from runwatch.v1.worker_service_pb2 import OperationSpec

logger = logging.getLogger("runwatch")

# A bad token fails the record of every task, and must not flood the log.
_QUIET_SECONDS = 60.0
_quiet_until: dict[type[Exception], float] = {}


class TaskBacklog(Backlog):
    """A step that fails costs a warning, and never reaches the task."""

    def __init__(self, caller: Caller, spec: OperationSpec) -> None:
        super().__init__(caller)
        self.spec = spec

    def offer(
        self, step: Callable[[], Awaitable[object]], size: int = 0, *, essential: bool = False
    ) -> bool:
        """Returns False if the step is dropped, because the process holds too much already."""

        async def run() -> None:
            try:
                await step()
            except CallError as refusal:
                self._warn(refusal)
            except Exception:
                logger.exception("the task %s is not recorded", self.spec.id)

        try:
            answer = self.add(run, size + self.spec.ByteSize(), essential=essential)
        except Overloaded as refusal:
            self._warn(refusal)
            return False
        if self.presence.absent:
            # This does not wait for an absent server. It only logs the warning about that.
            drive(self.wait(THREADS, answer, 0))
        return True

    def _warn(self, refusal: CallError) -> None:
        if (now := time.monotonic()) >= _quiet_until.get(type(refusal), 0):
            _quiet_until[type(refusal)] = now + _QUIET_SECONDS
            logger.warning("the task %s is not fully recorded: %s", self.spec.id, refusal)
