"""The text and points that wait to be sent. It is bounded, and drops its oldest with a mark."""

import threading
import time
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from runwatch._output.mask import OutputMask, Text
from runwatch._output.quota import process_quota
from runwatch.shared.limits import MIB
from runwatch.v1.output_service_pb2 import AppendRequest

PIECE_BYTES = 64 * 1024

_MOST_BYTES, _MOST_POINTS = 8 * MIB, 100_000
# These keep a batch within an Append's 10,000 items and 4 MiB, even with the longest names.
_BATCH_BYTES, _BATCH_POINTS = MIB, 2000
# A piece of text, or a point, takes about this much memory besides its text and its name.
_OVERHEAD = 200
_POINTS_DROPPED_TOGETHER = 256
_MOST_MARKS = 100
_LOCK_SECONDS = 0.1
# Writes to one stream are joined while they are this close, so that a chunk's time stays true.
_JOINING_NANOSECONDS = 50_000_000


class Point(NamedTuple):
    """It has either a `step` or an `advance`, which is 0 for all but a call's first point."""

    name: str
    step: int | None
    advance: int | None
    value: float
    at: int


def _size_of(points: Sequence[Point]) -> int:
    return len("".join([point.name for point in points]).encode()) + len(points) * _OVERHEAD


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
        return len(self.text) + len(self.stream.encode()) + _OVERHEAD


class OutputBuffer:
    """Any thread may add to it, and so may a signal handler that has interrupted an addition."""

    def __init__(self) -> None:
        self._quota = process_quota()
        self._share = self._quota.new_share(self)
        self._lock = threading.RLock()
        self._pieces: deque[_Piece] = deque()
        self._points: deque[Point] = deque()
        self._bytes_added = self._bytes_removed = self._points_added = 0
        self._dropped_bytes: Counter[str] = Counter()
        self._dropped_points = self._dropped_steps = 0
        self.mask, self._text_has_ended = OutputMask(), False

    def __bool__(self) -> bool:
        has_marks = self._dropped_bytes or self._dropped_points
        return bool(self._pieces or self._points or has_marks or self._text_has_ended)

    @property
    def end(self) -> Offset:
        return Offset(self._bytes_added, self._points_added)

    def holds_a_batch(self) -> bool:
        return self._text_bytes() >= _BATCH_BYTES or len(self._points) >= _BATCH_POINTS

    def is_admitted(self) -> bool:
        """Whether the process may hold unsent output of this operation, besides all others'."""
        return self._quota.admits(self._share)

    def has_room(self, size: int, points: int) -> bool:
        if size and self._text_bytes() + size > _MOST_BYTES:
            return False
        if points and len(self._points) + points > _MOST_POINTS:
            return False
        return self._quota.has_room(self._share, size + points * _OVERHEAD)

    def add_text(self, stream: str, text: bytes) -> None:
        """Adds whole characters of UTF-8."""
        now = time.time_ns()
        with self._lock:
            last = self._pieces[-1] if self._pieces else None
            if (
                last
                and last.stream == stream
                and len(last.text) < PIECE_BYTES
                and 0 <= now - last.at < _JOINING_NANOSECONDS
            ):
                size = len(text)
                self._bytes_added += size
                last.text += text
            else:
                piece = _Piece(stream, bytearray(text), now)
                size = piece.size
                self._bytes_added += size
                self._pieces.append(piece)
            self._quota.add_waiting(self._share, size)
            # The slack is for the overhead of the piece that `has_room` has just allowed.
            while self._text_bytes() > _MOST_BYTES + PIECE_BYTES:
                self._drop_piece()
        self._quota.enforce()

    def end_text(self) -> None:
        """Makes the batch that takes the last text also take what the mask holds back."""
        with self._lock:
            self._text_has_ended = True
            # The end counts as a byte, so that a flush waits for it.
            self._bytes_added += 1
            self._bytes_removed += 1

    def add_points(self, points: Sequence[Point]) -> None:
        size = _size_of(points)
        with self._lock:
            self._points_added += len(points)
            self._points.extend(points)
            self._quota.add_waiting(self._share, size)
            if len(self._points) > _MOST_POINTS:
                self._drop_points(len(self._points) - _MOST_POINTS)
        self._quota.enforce()

    def drop_oldest(self) -> None:
        """Drops some of the oldest text, or of the oldest points if those take more memory."""
        # The lock's holder may be in a signal handler that waits for this thread.
        if not self._lock.acquire(timeout=_LOCK_SECONDS):
            return
        try:
            if self._pieces and 2 * self._text_bytes() >= self._share.waiting:
                self._drop_piece()
            else:
                self._drop_points(_POINTS_DROPPED_TOGETHER)
        finally:
            self._lock.release()

    def drop_all(self) -> None:
        """Leaves only marks, and gives up the buffer's place among the quota's holders."""
        with self._lock:
            while self._pieces:
                self._drop_piece()
            self._drop_points(len(self._points))
            self._quota.set_in_flight(self._share, self._share.in_flight)

    def take(self) -> tuple[AppendRequest, Offset]:
        """Removes the oldest batch. Returns it, and the offset that it reaches.

        The batch counts against the process's quota until `release_batch`.
        """
        with self._lock:
            marks, room = self._take_marks(), self._quota.batch_bytes()
            # Neither text nor points may keep the other out of small batches.
            room //= 2 if self._pieces and self._points else 1
            pieces, points = self._take_pieces(min(room, _BATCH_BYTES)), self._take_points(room)
            size = sum(piece.size for piece in pieces) + _size_of(points)
            self._quota.set_in_flight(self._share, size + _OVERHEAD)
            reach = Offset(self._bytes_removed, self._points_added - len(self._points))
            if is_last := self._text_has_ended and not self._pieces:
                self._text_has_ended = False
        request = AppendRequest()
        for stream, mark in marks:
            chunk = request.chunks.add(stream=stream, text=f"\n[runwatch: {mark}]\n")
            chunk.at.FromNanoseconds(pieces[0].at if pieces else time.time_ns())
        texts = [Text(piece.stream, piece.text, piece.at) for piece in pieces]
        for stream, text, at in self.mask.apply(texts, is_last=is_last):
            request.chunks.add(stream=stream, text=text.decode()).at.FromNanoseconds(at)
        for name, step, advance, value, at in points:
            point = request.points.add(name=name, step=step, advance=advance, value=value)
            point.at.FromNanoseconds(at)
        return request, reach

    def release_batch(self) -> None:
        with self._lock:
            self._quota.set_in_flight(self._share, 0)

    def _text_bytes(self) -> int:
        return self._bytes_added - self._bytes_removed

    def _take_pieces(self, room: int) -> list[_Piece]:
        pieces: list[_Piece] = []
        while self._pieces and room > 0:
            if len(self._pieces[0].text) <= room:
                pieces.append(self._pop_piece())
            elif not pieces:
                pieces.append(self._cut_piece(room))
            else:
                break
            room -= pieces[-1].size
        return pieces

    def _take_points(self, room: int) -> list[Point]:
        points: list[Point] = []
        size = 0
        # A call stays in one batch, or another process's point could come between its values.
        while self._points and (
            (size < room and len(points) < _BATCH_POINTS) or self._points[0].advance == 0
        ):
            points.append(self._points.popleft())
            size += _size_of(points[-1:])
        self._quota.add_waiting(self._share, -size)
        if points:
            # Points that were dropped leave a gap, so that later ones keep their steps.
            skipped, self._dropped_steps = self._dropped_steps, 0
            if (advance := points[0].advance) is not None:
                points[0] = points[0]._replace(advance=advance + skipped)
        return points

    def _pop_piece(self) -> _Piece:
        piece = self._pieces.popleft()
        self._note_removed(piece.size)
        return piece

    def _cut_piece(self, size: int) -> _Piece:
        """Removes the whole characters among the first `size` bytes of the oldest piece."""
        piece = self._pieces[0]
        text = bytearray(piece.text[:size].decode(errors="ignore").encode())
        del piece.text[: len(text)]
        self._note_removed(len(text))
        return _Piece(piece.stream, text, piece.at)

    def _note_removed(self, size: int) -> None:
        self._bytes_removed += size
        self._quota.add_waiting(self._share, -size)

    def _drop_piece(self) -> None:
        piece, dropped = self._pop_piece(), self._dropped_bytes
        has_own_mark = piece.stream in dropped or len(dropped) < _MOST_MARKS
        dropped[piece.stream if has_own_mark else "stderr"] += len(piece.text)

    def _drop_points(self, count: int) -> None:
        dropped = [self._points.popleft() for _ in range(min(count, len(self._points)))]
        self._dropped_points += len(dropped)
        self._dropped_steps += sum(point.advance or 0 for point in dropped)
        self._quota.add_waiting(self._share, -_size_of(dropped))

    def _take_marks(self) -> list[tuple[str, str]]:
        why = "were dropped, since they could not be sent in time"
        marks = [(stream, f"{size:,} bytes {why}") for stream, size in self._dropped_bytes.items()]
        if self._dropped_points:
            marks.append(("stderr", f"{self._dropped_points:,} points {why}"))
        self._dropped_bytes, self._dropped_points = Counter(), 0
        return marks
