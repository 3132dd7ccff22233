"""The running totals of each owner, of each scope and of the whole database."""

from collections.abc import Collection, Iterable

from sqlalchemy import select

from runwatch.v1.operation_pb2 import STATE_SUCCEEDED
from runwatch_server.common.record_pb2 import Record
from runwatch_server.common.selection import OWNER_COLUMNS, Owner, ancestors_of, is_in_tree, tree_of
from runwatch_server.kernel.records.cache import Cache
from runwatch_server.kernel.records.rows import Row
from runwatch_server.kernel.signals import owner_channel
from runwatch_server.kernel.tables import tallies
from runwatch_server.lifecycle.tally import Share, Tally
from runwatch_server.sql.loader import Loader
from runwatch_server.sql.prepared import (
    Bulk,
    Prepared,
    having,
    insert_into,
    joined_by_key,
    update_by,
)
from runwatch_server.sql.session import Session

EVERYTHING = Owner("", "", "")

_BY_KEYS = Prepared(
    select(*tallies.c[OWNER_COLUMNS], tallies.c.data).select_from(joined_by_key(tallies, "keys"))
)
_BY_KEY = Prepared(select(tallies.c.data).where(*having(tallies, *OWNER_COLUMNS)))
_INSERT = insert_into(tallies)
_UPDATE = update_by(tallies)
_DELETE = Prepared(tallies.delete().where(*having(tallies, *OWNER_COLUMNS)))


def read_tally(session: Session, owner: Owner) -> Tally | None:
    data = session.ask(_BY_KEY, **owner.columns).scalar
    return None if data is None else Tally.parse(data)


class Tallies:
    def __init__(self, session: Session, signals: set[str], cache: Cache | None = None) -> None:
        self.changed = False
        # The tallies that have been used, and the first deadline of those that have been written.
        self.loaded: dict[Owner, Tally] = {}
        self.next_due: int | None = None
        self._session, self._signals, self._cache = session, signals, cache or Cache()
        self._stored: Loader[Owner, bytes] = Loader(
            lambda keys: session.load(_BY_KEYS, keys=keys), lambda *row: (Owner(*row[:3]), row[3])
        )
        self.offer = self._stored.offer
        self._dirty: set[Owner] = set()

    def expect(self, owners: Iterable[Owner]) -> None:
        """Asks in one query for those that are not in the cache."""
        if missing := [owner for owner in owners if owner not in self._cache.tallies]:
            self._stored.expect(missing)

    def expect_scopes(self, scopes: Collection[tuple[str, str]]) -> None:
        """Asks for the tallies that any change in these scopes needs."""
        if scopes:
            self.expect([EVERYTHING, *(Owner("", *scope) for scope in scopes)])

    def get(self, owner: Owner) -> Tally:
        """Returns the tally, or an empty one. After changing it, call `save`."""
        if (tally := self.loaded.get(owner)) is None:
            data = self._read(owner)
            tally = self.loaded[owner] = Tally() if data is None else Tally.parse(data)
        return tally

    def save(self, *owners: Owner) -> None:
        self._dirty.update(owners)
        self._session.defer(self._flush, tallies)

    def move(self, row: Row, before: Record | None, at: int) -> None:
        old, new = None if before is None else Share.of(before), Share.of(row.record)
        if old == new:
            return
        operation = row.record.operation
        for owner in row.owners:
            tally = self.get(owner)
            if owner.id == operation.group_id:
                if before is None and not tally.counts.total():
                    tally.first_member = row.seq
                tally.move(old, new, at)
            # Late spend may come after an ancestor is deleted, or after its group is forgotten
            # and that id is used again.
            elif tally.counts.total() and tally.first_member < row.seq:
                tally.move(old, new, at, member=owner.is_tree)
        for whole in (wholes := (Owner("", *row.key[:2]), EVERYTHING)):
            self.get(whole).move(old, new, at)
        self.save(*row.owners, *wholes)
        if operation.done and is_in_tree(row.record) and not (before and before.operation.done):
            trees = [owner for owner in row.owners if owner.is_tree]
            for tally in map(self.get, trees):
                tally.last_ended_at = max(tally.last_ended_at, at)
            self._add_failures(trees, operation.state != STATE_SUCCEEDED)

    def stand_in_for(self, original: Record) -> None:
        """Follows a rerun under the same parent, which takes the place of the original's branch."""
        failures = int(original.operation.state != STATE_SUCCEEDED)
        if tree := tree_of(original):
            tally = self.get(tree)
            failures, tally.replaced = tally.failures, True
            self.save(tree)
        self._add_failures(ancestors_of(original), -failures)

    def delete(self, row: Row) -> None:
        """Takes an operation out of its scope's totals, and leaves it in those of its owners."""
        share, wholes = Share.of(row.record), (Owner("", *row.key.scope), EVERYTHING)
        for whole in wholes:
            self.get(whole).move(share, None, 0)
        self.save(*wholes)
        if group := row.group:
            self.get(group).remember(share)
            self.save(group)
        if tree := tree_of(row.record):
            self.forget(tree)

    def add(self, owner: Owner, tally: Tally) -> None:
        """Takes the tally of an owner that cannot have had one, which spares a query."""
        self.offer(owner, None)
        self.loaded[owner] = tally
        self.save(owner)

    def forget(self, owner: Owner) -> None:
        """Has an owner be as if it had never had a member."""
        self.loaded[owner] = Tally()
        self.save(owner)

    def _add_failures(self, trees: list[Owner], count: int) -> None:
        for tree in reversed(trees):
            tally = self.get(tree)
            tally.failures += count
            self.save(tree)
            if tally.replaced:
                return

    def _read(self, owner: Owner) -> bytes | None:
        if (data := self._cache.tallies.get(owner)) is None:
            self._cache.put_tally(owner, data := self._stored.get(owner))
        return data

    def _note_written(self, owner: Owner, data: bytes | None) -> None:
        self._stored.put(owner, data)
        self._cache.put_tally(owner, data)
        self.changed = True

    def _flush(self) -> None:
        changed: dict[Bulk, list[dict[str, object]]] = {_INSERT: [], _UPDATE: []}
        for owner in self._dirty:
            tally = self.loaded[owner]
            if owner.id and tally.done:
                self._signals.add(owner_channel(owner))
            if owner.id and not tally.exists:
                self._session.write(_DELETE, **owner.columns)
                self._note_written(owner, None)
                continue
            statement = _INSERT if self._read(owner) is None else _UPDATE
            deadline, data = tally.deadline(), tally.serialise()
            self._note_written(owner, data)
            changed[statement].append({**owner.columns, "deadline": deadline, "data": data})
            if deadline is not None:
                self.next_due = min(deadline, self.next_due or deadline)
        for statement, rows in changed.items():
            self._session.write_many(statement, rows)
        self._dirty = set()
