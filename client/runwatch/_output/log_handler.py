"""A handler that makes Python's log records into an operation's output."""

import copy
import logging
import sys
from contextvars import ContextVar
from typing import Protocol

from runwatch._output.writer import Writer
from runwatch._secrets import commands


class _Target(Protocol):
    def log(self, line: object, *, stream: str = ...) -> None: ...


class HasOutput(Protocol):
    @property
    def output(self) -> Writer: ...


# This is the claim in whose block or function the code is running.
running_claim: ContextVar[HasOutput | None] = ContextVar("running_claim", default=None)

# Sending output may itself make records in these loggers, which would then never end.
_OWN_LOGGERS = ("runwatch", "grpc")


class LogHandler(logging.Handler):
    """Writes log records to a stream of an operation's output.

    A record goes to `target`, a claim or a reporter. Without one, it goes to the operation in
    whose worker function or `track` block it was logged, so one handler serves a whole worker.
    """

    def __init__(
        self, target: _Target | None = None, *, stream: str = "stderr", level: int | str = 0
    ) -> None:
        super().__init__(level)
        self._target, self._stream = target, stream

    def handle(self, record: logging.LogRecord) -> bool:
        """Takes no lock, with which a thread that waits for room would hold up an event loop."""
        if passed := self.filter(record):
            self.emit(passed if isinstance(passed, logging.LogRecord) else record)
        return bool(passed)

    def format(self, record: logging.LogRecord) -> str:
        """Leaves out the arguments of a failed command that is being logged or handled."""
        error = record.exc_info[1] if record.exc_info else None
        if error is not None and commands.involves_command(error):
            # Other handlers share the record, and are to see it unchanged.
            record = copy.copy(record)
            record.exc_text = commands.format_exception(error).rstrip()
        text = super().format(record)
        if (error := sys.exception() if error is None else error) is None:
            return text
        return commands.without_arguments(text, error)

    def emit(self, record: logging.LogRecord) -> None:
        if (record.name or "").partition(".")[0] in _OWN_LOGGERS:
            return
        try:
            if self._target is not None:
                self._target.log(self.format(record), stream=self._stream)
            elif claim := running_claim.get():
                claim.output.write(self.format(record), self._stream, "\n")
        except Exception:
            self.handleError(record)
