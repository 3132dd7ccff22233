"""What the writer remembers of its last commits, so that it need not read it back.

Every commit that changes an operation, a lease or a tally gives the counter row a new random
`stamp`. So the cache is true exactly while the counter has the stamp that it was left with, which
another server's write, a rollback and a restore all change.
"""

from runwatch_server.common import bounds
from runwatch_server.common.selection import Key, Owner
from runwatch_server.kernel.records.rows import Row

_ROOM = 32 * bounds.MIB
# A few large records must not push out thousands of small ones.
_LARGEST_RECORD = 16 * 1024
# Roughly the memory that an entry takes, and that each byte of a record adds once it is parsed.
_ROW_BYTES, _TALLY_BYTES, _PARSED_BYTES = 1000, 500, 10


class Cache:
    """Whatever changes a lease without rewriting its record must call `drop_row`."""

    def __init__(self) -> None:
        self.rows: dict[Key, Row] = {}
        self.keys: dict[int, Key] = {}
        self.tallies: dict[Owner, bytes] = {}
        self._weights: dict[int, int] = {}
        self._bytes = 0
        # It is None during a transaction, so one that fails leaves nothing to be trusted.
        self._stamp: int | None = None
        self._alone = False

    def begin(self, stamp: int) -> bool:
        """Takes the stamp of the locked counter. Returns False if it had to drop anything."""
        self._alone, self._stamp = stamp == self._stamp, None
        if self._alone or not self._bytes:
            return True
        self._clear()
        return False

    def finish(self, stamp: int) -> None:
        """Takes the stamp that is about to be committed."""
        self._stamp = stamp
        # Where servers take turns, the cache would only put off reads to a further round trip.
        if self._bytes > _ROOM or not self._alone:
            self._clear()

    def put_row(self, row: Row, size: int) -> None:
        """Finished work is left out, since it is seldom written again."""
        seq = row.seq
        if size > _LARGEST_RECORD or row.record.operation.done:
            self.drop_row(seq)
            return
        weight = _ROW_BYTES + _PARSED_BYTES * size + len(row.input or b"")
        self._bytes += weight - self._weights.get(seq, 0)
        self.rows[row.key], self.keys[seq], self._weights[seq] = row, row.key, weight

    def drop_row(self, seq: int) -> None:
        if key := self.keys.pop(seq, None):
            del self.rows[key]
            self._bytes -= self._weights.pop(seq)

    def put_tally(self, owner: Owner, data: bytes | None) -> None:
        if (old := self.tallies.pop(owner, None)) is not None:
            self._bytes -= _TALLY_BYTES + len(old)
        if data is not None:
            self.tallies[owner] = data
            self._bytes += _TALLY_BYTES + len(data)

    def _clear(self) -> None:
        self.rows, self.keys, self.tallies, self._weights, self._bytes = {}, {}, {}, {}, 0
