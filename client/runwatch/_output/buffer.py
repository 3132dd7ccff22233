"""The text and points that wait to be sent. It is bounded, and drops its oldest with a mark."""

import threading
import time
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from runwatch._limits import MIB
from runwatch.v1.output_service_pb2 import AppendRequest

PIECE_BYTES = 64 * 1024

_MOST_BYTES, _MOST_POINTS = 8 * MIB, 100_000
# These keep a batch within an Append's 10,000 items and 4 MiB, even with the longest names.
_BATCH_BYTES, _BATCH_POINTS = MIB, 2000
_PIECE_OVERHEAD = 200
_MOST_MARKS = 100
# Writes to one stream are joined while they are this close, so that a chunk's time stays true.
_JOINING_NANOSECONDS = 50_000_000


class Point(NamedTuple):
    name: str
    step: int
    value: float
    at: int


class Offset(NamedTuple):
    """A place in all that has been added to a buffer."""

    bytes: int = 0
    points: int = 0

    def has_reached(self, other: "Offset") -> bool:
        return self.bytes >= other.bytes and self.points >= other.points


@dataclass(slots=True)
class _Piece:
    stream: str
    text: bytearray
    at: int

    @property
    def size(self) -> int:
        return len(self.text) + len(self.stream.encode()) + _PIECE_OVERHEAD


class OutputBuffer:
    """Any thread may add to it, and so may a signal handler that has interrupted an addition."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._pieces: deque[_Piece] = deque()
        self._points: deque[Point] = deque()
        self._bytes_added = self._bytes_removed = self._points_added = 0
        self._dropped_bytes: Counter[str] = Counter()
        self._dropped_points = 0

    def __bool__(self) -> bool:
        return bool(self._pieces or self._points)

    @property
    def end(self) -> Offset:
        return Offset(self._bytes_added, self._points_added)

    def holds_a_batch(self) -> bool:
        size = self._bytes_added - self._bytes_removed
        return size >= _BATCH_BYTES or len(self._points) >= _BATCH_POINTS

    def has_room(self, size: int, points: int) -> bool:
        return (not size or self._bytes_added - self._bytes_removed + size <= _MOST_BYTES) and (
            not points or len(self._points) + points <= _MOST_POINTS
        )

    def add_text(self, stream: str, text: bytes) -> None:
        """Adds whole characters of UTF-8."""
        now = time.time_ns()
        with self._lock:
            last = self._pieces[-1] if self._pieces else None
            if (
                last
                and last.stream == stream
                and len(last.text) < PIECE_BYTES
                and now - last.at < _JOINING_NANOSECONDS
            ):
                self._bytes_added += len(text)
                last.text += text
            else:
                piece = _Piece(stream, bytearray(text), now)
                size = piece.size
                self._bytes_added += size
                self._pieces.append(piece)
            # The slack is for the overhead of the piece that `has_room` has just allowed.
            while self._bytes_added - self._bytes_removed > _MOST_BYTES + PIECE_BYTES:
                self._drop_piece()

    def add_points(self, points: Sequence[Point]) -> None:
        with self._lock:
            self._points_added += len(points)
            self._points.extend(points)
            while len(self._points) > _MOST_POINTS:
                self._points.popleft()
                self._dropped_points += 1

    def take(self) -> tuple[AppendRequest, Offset]:
        """Removes the oldest batch. Returns it, and the offset that it reaches."""
        with self._lock:
            marks, pieces = self._take_marks(), []
            stop = self._bytes_removed + _BATCH_BYTES
            while self._pieces and self._bytes_removed < stop:
                pieces.append(self._pop_piece())
            points = [self._points.popleft() for _ in range(min(len(self._points), _BATCH_POINTS))]
            reach = Offset(self._bytes_removed, self._points_added - len(self._points))
        request = AppendRequest()
        for stream, mark in marks:
            chunk = request.chunks.add(stream=stream, text=f"\n[runwatch: {mark}]\n")
            chunk.at.FromNanoseconds(pieces[0].at if pieces else time.time_ns())
        for piece in pieces:
            chunk = request.chunks.add(stream=piece.stream, text=piece.text.decode())
            chunk.at.FromNanoseconds(piece.at)
        for name, step, value, at in points:
            request.points.add(name=name, step=step, value=value).at.FromNanoseconds(at)
        return request, reach

    def _pop_piece(self) -> _Piece:
        piece = self._pieces.popleft()
        size = piece.size
        self._bytes_removed += size
        return piece

    def _drop_piece(self) -> None:
        piece, dropped = self._pop_piece(), self._dropped_bytes
        has_own_mark = piece.stream in dropped or len(dropped) < _MOST_MARKS
        dropped[piece.stream if has_own_mark else "stderr"] += len(piece.text)

    def _take_marks(self) -> list[tuple[str, str]]:
        why = "were dropped, since they could not be sent in time"
        marks = [(stream, f"{size:,} bytes {why}") for stream, size in self._dropped_bytes.items()]
        if self._dropped_points:
            marks.append(("stderr", f"{self._dropped_points:,} points {why}"))
        self._dropped_bytes, self._dropped_points = Counter(), 0
        return marks
