"""How a task's own code reports."""

from collections.abc import Mapping
from contextlib import suppress
from typing import SupportsFloat

from runwatch._models.operation import Operation
from runwatch._models.work_errors import Stopped
from runwatch._worker import updates
from runwatch._worker.holder import Holder
from runwatch.celery._execution import executing
from runwatch.shared.errors import InvalidField


def current() -> "CurrentTask":
    """Returns the Celery task in which the code runs.

    Elsewhere it returns one that is false and records nothing, so a task can be called directly.
    """
    running = executing.get()
    return CurrentTask(running.holder if running else None)


class CurrentTask:
    """Reports on a running task. No method waits for a server, and any thread may call them."""

    def __init__(self, holder: Holder | None) -> None:
        self._holder = holder

    def __bool__(self) -> bool:
        return self._holder is not None

    @property
    def id(self) -> str:
        """The id of the task's operation, or "" outside a task."""
        return self._holder.state.as_claimed.id if self._holder else ""

    def progress(
        self, current: SupportsFloat, total: SupportsFloat | None = 0, message: str = ""
    ) -> None:
        """Notes how far the task has come. A `total` of 0, None or less means unknown."""
        if self._holder:
            with suppress(InvalidField):
                self._holder.set_progress(updates.progress(current, total, message))

    def log(self, line: object = "", *, stream: str = "stdout") -> None:
        """Adds a line to a stream of the output."""
        if self._holder:
            self._holder.output.write(line, stream, "\n")

    def metrics(
        self,
        values: Mapping[str, SupportsFloat | None] | None = None,
        /,
        *,
        step: SupportsFloat | None = None,
        **more: SupportsFloat | None,
    ) -> None:
        """Adds a point to each named series, as in `metrics(step=10, loss=0.31)`."""
        if self._holder:
            self._holder.output.metrics(more if values is None else {**values, **more}, step)

    def raise_if_stopped(self) -> None:
        """Raises Stopped after a cancel, for the pools in which Celery cannot terminate a task."""
        if self._holder and self._holder.state.stop_reason == "cancelled":
            raise Stopped("cancelled", Operation(self._holder.state.latest))
