"""What an exception from the user's code says about the work."""

import asyncio
import logging
import re
import signal
import traceback
from collections.abc import Iterator

from runwatch._models.work_errors import Retryable
from runwatch._secrets import commands
from runwatch._worker import updates
from runwatch.v1.update_pb2 import Update

logger = logging.getLogger("runwatch")

RetryOn = type[BaseException] | tuple[type[BaseException], ...]

_INTERRUPTIONS = (KeyboardInterrupt, asyncio.CancelledError, GeneratorExit)
# These are known by name, so that neither gevent nor Trio has to be imported.
_OTHER_INTERRUPTIONS = {"greenlet.GreenletExit", "trio.Cancelled"}
_LONGEST_CODE = 64
_MOST_LISTED = 10


def leaves(error: BaseException) -> Iterator[BaseException]:
    """Yields the exception itself, or all that a group such as a TaskGroup's holds."""
    if isinstance(error, BaseExceptionGroup):
        for inner in error.exceptions:
            yield from leaves(inner)
    else:
        yield error


def is_clean_exit(error: BaseException) -> bool:
    """Whether the code itself called `sys.exit(0)`, which is a success."""
    return all(_exits_with_zero(leaf) and not _from_signal_handler(leaf) for leaf in leaves(error))


def is_interruption(error: BaseException) -> bool:
    """Whether the code was stopped from outside, and neither succeeded nor failed."""
    return not is_clean_exit(error) and not _faults(error)


def failure_of(error: BaseException, retry_on: RetryOn) -> Update:
    """Describes a failure. A group is described by what it holds, and retried if all of that is."""
    faults = _faults(error) or [error]
    retryable = isinstance(error, retry_on) or all(
        isinstance(fault, (Retryable, retry_on)) for fault in faults
    )
    if len(faults) == 1:
        message = commands.without_arguments(_message_of(faults[0]), error)
        return updates.fail(_code_of(faults[0]), message, retryable)
    codes = {_code_of(fault) for fault in faults}
    listed = "; ".join(map(_with_class_name, faults[:_MOST_LISTED]))
    listed = commands.without_arguments(listed, error)
    code = codes.pop() if len(codes) == 1 else "exception_group"
    return updates.fail(code, f"{len(faults)} exceptions: {listed}", retryable)


def traceback_of(error: BaseException) -> str:
    """Returns what Python would print for the exception, had nothing caught it."""
    return "" if isinstance(error, SystemExit) else commands.format_exception(error)


def log(id: str, error: BaseException) -> None:
    if commands.involves_command(error):
        # A handler that was given the exception itself would show the command's arguments.
        logger.error("the work on %s raised an exception\n%s", id, traceback_of(error).rstrip())
    else:
        logger.error("the work on %s raised an exception", id, exc_info=error)


def _faults(error: BaseException) -> list[BaseException]:
    return [
        leaf
        for leaf in leaves(error)
        if not isinstance(leaf, _INTERRUPTIONS)
        and f"{type(leaf).__module__}.{type(leaf).__name__}" not in _OTHER_INTERRUPTIONS
        and not _exits_with_zero(leaf)
    ]


def _exits_with_zero(error: BaseException) -> bool:
    return isinstance(error, SystemExit) and error.code in (0, None)


def _from_signal_handler(error: BaseException) -> bool:
    """Daemons often call `sys.exit(0)` on SIGTERM, however unfinished their work is."""
    handlers = map(signal.getsignal, signal.valid_signals())
    codes = {getattr(getattr(handler, "func", handler), "__code__", None) for handler in handlers}
    return any(frame.f_code in codes for frame, _ in traceback.walk_tb(error.__traceback__))


def _code_of(error: BaseException) -> str:
    """Returns the class's name in snake case, so HTTPError gives "http_error"."""
    words = re.findall(r"[A-Z]+(?![a-z])[0-9]*|[A-Z]?[a-z]+[0-9]*", type(error).__name__)
    return "_".join(words).lower()[:_LONGEST_CODE] or "exception"


def _message_of(error: BaseException) -> str:
    """Returns the exception's text, with its class in front where that text says too little."""
    if isinstance(error, SystemExit) and isinstance(error.code, int):
        return f"the code exited with status {error.code}"
    text = _text_of(error)
    is_bare_value = len(error.args) == 1 and not isinstance(error.args[0], str | BaseException)
    if isinstance(error, KeyError) or not text or (is_bare_value and text == _text_of(*error.args)):
        return _with_class_name(error)
    return text


def _with_class_name(error: BaseException) -> str:
    name, text = type(error).__name__, _text_of(error)
    if not text and (cause := error.__cause__) is not None and _text_of(cause):
        return f"{name}, caused by {type(cause).__name__}: {_text_of(cause)}"
    return f"{name}: {text}" if text else name


def _text_of(value: object) -> str:
    try:
        return str(value) if str(value).strip() else ""
    except Exception:
        # A broken `__str__` must not keep the failure from being recorded.
        return ""
