"""Turns what the user's code writes into text and points. A bad value never fails the work."""

import codecs
import hashlib
import logging
import re
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Protocol, TypeGuard

from runwatch._output.buffer import PIECE_BYTES, Point
from runwatch._output.sender import OutputSender
from runwatch._values.tensors import NotOneNumber, to_number

logger = logging.getLogger("runwatch.output")

_LONGEST_HOLD_UP = 1.0
_MOST_SERIES = 256
LAST_STEP = 2**63 - 1
_MOST_WARNINGS = 10
_NAME = re.compile(r"[^\x00-\x1f\x7f-\x9f\ud800-\udfff]{1,256}")
_NAME_RULE = "is not a name: 1 to 256 characters, with no control character"
_KEPT_LENGTH = 100
_Decoder = codecs.getincrementaldecoder("utf-8")
# A character takes at most four bytes.
_PIECE_LENGTH = PIECE_BYTES // 4


def is_name(name: object) -> TypeGuard[str]:
    """Whether the server takes this as the name of a stream or a series."""
    return isinstance(name, str) and bool(_NAME.fullmatch(name))


def _to_name(stream: object) -> str:
    """Escapes and shortens a name. A digest keeps it apart from others, which tickets may read."""
    text = str(stream)
    escaped = "".join(one if is_name(one) else ascii(one)[1:-1] for one in text[:_KEPT_LENGTH])
    digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
    return f"{escaped[:_KEPT_LENGTH]}~{digest[:12]}"


def to_values(id: str, values: Mapping[Any, Any], warned_of: set[str]) -> dict[str, float]:
    """Returns those values that are numbers with proper names, and warns of the others."""
    numbers = {}
    for name, value in values.items():
        if not is_name(name):
            _warn(id, f"the metric {name!r:.100} {_NAME_RULE}", warned_of)
            continue
        try:
            if (number := to_number(value)) is not None:
                numbers[name] = float(number)
        except NotOneNumber as problem:
            _warn(id, f"the metric {name!r} is left out where it {problem}", warned_of)
        except OverflowError:
            _warn(id, f"the metric {name!r} is left out where it is too large", warned_of)
    return numbers


def to_step(id: str, step: Any, warned_of: set[str]) -> int | None:
    """Returns a step as a whole number, or None if it is left out or is no such number."""
    if step is None:
        return None
    with suppress(NotOneNumber):
        if (number := to_number(step)) is None:
            return None
        if abs(number) <= LAST_STEP and number == int(number):
            return int(number)
    _warn(id, "a step is not a whole number of 64 bits, so the next one is used", warned_of)
    return None


def _warn(id: str, problem: str, warned_of: set[str]) -> None:
    if problem not in warned_of and len(warned_of) < _MOST_WARNINGS:
        warned_of.add(problem)
        logger.warning("in the output of %s, %s", id, problem)


class Writer(Protocol):
    def write(self, text: object, stream: str, end: str = "") -> None: ...
    def metrics(self, values: Mapping[Any, Any], step: Any) -> None: ...


class OutputWriter:
    """Writes one operation's output. Any thread may use it."""

    def __init__(self, id: str, sender: OutputSender) -> None:
        self._id, self.sender = id, sender
        self._stream = "stdout"
        # These hold the beginnings of characters whose other bytes have yet to be written.
        self._decoders: dict[str, codecs.IncrementalDecoder] = {}
        self._series: set[str] = set()
        # Until it is given a step, only the server knows where the operation's steps stand.
        self._last_step: int | None = None
        self._empty_calls = 0
        self._warned_of: set[str] = set()

    def __del__(self) -> None:
        """Sends what is held back, since a reporter may be dropped without ending the work."""
        if not sys.is_finalizing():
            self.sender.end_text()

    def write(self, text: object, stream: str, end: str = "") -> None:
        if stream != self._stream:
            stream = self._stream = self._checked(stream)
        wait_until = time.monotonic() + _LONGEST_HOLD_UP
        if isinstance(text, bytes | bytearray | memoryview):
            text = self._decoded(bytes(text), stream)
        elif stream in self._decoders:
            text = self._decoders.pop(stream).decode(b"", final=True) + str(text)
        whole = f"{text}{end}"
        for start in range(0, len(whole), _PIECE_LENGTH):
            piece = whole[start : start + _PIECE_LENGTH].encode(errors="backslashreplace")
            self.sender.add_text(stream, piece, wait_until)

    def metrics(self, values: Mapping[Any, Any], step: Any) -> None:
        step = to_step(self._id, step, self._warned_of)
        if step is None and self._last_step is not None:
            step = min(self._last_step + 1, LAST_STEP)
        if step is not None:
            self._last_step = step
        points, now = [], time.time_ns()
        advance = 1 + self._empty_calls if step is None else None
        for name, value in to_values(self._id, values, self._warned_of).items():
            if self._admits(name):
                points.append(Point(name, step, advance, value, now))
                advance = 0 if step is None else None
        if points:
            self._empty_calls = 0
            self.sender.add_points(points, time.monotonic() + _LONGEST_HOLD_UP)
        else:
            # A call takes a step even if all its values are left out.
            self._empty_calls += 1

    def end_text(self) -> None:
        """Writes out the beginnings of characters that will never be completed."""
        for stream in list(self._decoders):
            self.write("", stream)

    def _checked(self, stream: object) -> str:
        if is_name(stream):
            return stream
        if stream is None:
            return "stdout"
        name = _to_name(stream)
        problem = f"the stream {stream!r:.100} {_NAME_RULE}; its text goes to {name!r}"
        _warn(self._id, problem, self._warned_of)
        return name

    def _decoded(self, data: bytes, stream: str) -> str:
        decoder = self._decoders.pop(stream, None) or _Decoder("backslashreplace")
        text = decoder.decode(data)
        if decoder.getstate()[0]:
            self._decoders[stream] = decoder
        return text

    def _admits(self, name: str) -> bool:
        if name not in self._series:
            if len(self._series) >= _MOST_SERIES:
                problem = f"metrics beyond the first {_MOST_SERIES} names are left out"
                _warn(self._id, problem, self._warned_of)
                return False
            self._series.add(name)
        return name not in self.sender.refused_series
