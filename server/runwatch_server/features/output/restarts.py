"""Finds where the text that a reader gets passes from one claim or attempt to another."""

from collections.abc import Iterable, Iterator

from runwatch.v1.output_service_pb2 import Chunk
from runwatch_server.features.output.cursor import (
    END_OF_BLOCK_WITH,
    BackwardScan,
    OutputCursor,
    parse_block,
)
from runwatch_server.kernel.store import PausingRead


class Restarts(PausingRead):
    """Marks one reader's chunks. As a sliced read, it finds the text that it resumed after."""

    def __init__(self, cursor: OutputCursor) -> None:
        self._cursor, self._after = cursor, cursor.position
        # The claim and the attempt of the reader's latest text. A requeue changes only the first,
        # and a relay's retry only the second.
        self._author: tuple[int, int] | None = None
        self._earlier_text_is_gone = False

    @property
    def must_look_back(self) -> bool:
        return self._after > 0 and self._author is None

    def _work(self) -> Iterator[None]:
        cursor = self._cursor
        end = self._session.ask(END_OF_BLOCK_WITH, seq=cursor.seq, position=self._after).scalar
        scan = BackwardScan(cursor.seq, end or 0)
        while rows := scan.read(self._session):
            for row in rows:
                for chunk in reversed(parse_block(*row)):
                    if chunk.position <= self._after and cursor.wants(chunk):
                        self._author = chunk.claim, chunk.attempt
                        return
            yield
        self._earlier_text_is_gone = cursor.read_state(self._session)[1].text_start > 0

    def mark(self, chunks: Iterable[Chunk]) -> None:
        for chunk in chunks:
            author = chunk.claim, chunk.attempt
            if self._author:
                chunk.restart = author != self._author
            else:
                # Nobody can tell whose that text was, and two answers must not pass for one.
                chunk.restart = self._earlier_text_is_gone and max(author) > 1
            self._author = author
