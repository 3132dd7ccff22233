"""Cancel, CancelGroup and Decide."""

from dataclasses import replace

from runwatch.v1.operation_pb2 import Operation
from runwatch_server import lifecycle
from runwatch_server.selection import UNFINISHED, Key, Selection
from runwatch_server.store import filters
from runwatch_server.store.batch import ROWS, Batch
from runwatch_server.store.writer import Write

_CHUNK = 200


class Steer(Write[Operation]):
    def __init__(self, key: Key, command: lifecycle.Cancel | lifecycle.Decide) -> None:
        self.keys = (key,)
        self._command = command

    def run(self, batch: Batch) -> Operation:
        row = batch.get(self.keys[0])
        batch.apply(row, self._command, self._command.actor)
        return batch.view(row)


class CancelChunk(Write[int | None]):
    """Cancels the next few of a group, so that other writes get their turn between.

    Gives the seq to go on after, or None at the end.
    """

    def __init__(
        self, group: Selection, after_seq: int, through_seq: int, command: lifecycle.Cancel
    ) -> None:
        query, order = filters.on_operations(ROWS, replace(group, states=UNFINISHED))
        query = query.where(order > after_seq, order <= through_seq)
        self._query = query.order_by(order).limit(_CHUNK)
        self._command = command
        self.begun = after_seq > 0

    @property
    def commands(self) -> int:
        return _CHUNK

    def run(self, batch: Batch) -> int | None:
        seqs = []
        for row in batch.search(self._query):
            batch.apply(row, self._command, self._command.actor)
            seqs.append(row.seq)
        return seqs[-1] if seqs and (batch.full or len(seqs) == _CHUNK) else None
