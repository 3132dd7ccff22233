"""The tallies part of a transaction: the running totals of each group and of each scope."""

from collections.abc import Iterable, Iterator

from sqlalchemy import select

from runwatch.v1.status_service_pb2 import Group
from runwatch_server.common.record_pb2 import Record
from runwatch_server.common.selection import TallyKey
from runwatch_server.common.times import Now
from runwatch_server.kernel.records.rows import Row
from runwatch_server.kernel.signals import Signals, group_channel
from runwatch_server.kernel.tables import tallies
from runwatch_server.lifecycle.tally import Share, Tally
from runwatch_server.sql.prepared import Prepared, having, insert_into, joined_by_key, update_by
from runwatch_server.sql.session import Answer, Session

EVERYTHING = TallyKey("", "", "")

_BY_KEYS = Prepared(
    select(*tallies.c[TallyKey._fields], tallies.c.data).select_from(joined_by_key(tallies, "keys"))
)
_BY_KEY = Prepared(select(tallies.c.data).where(*having(tallies, *TallyKey._fields)))
_INSERT = insert_into(tallies)
_UPDATE = update_by(tallies)
_DELETE = Prepared(tallies.delete().where(*having(tallies, *TallyKey._fields)))


def read_tally(session: Session, key: TallyKey) -> Tally | None:
    data = session.ask(_BY_KEY, **key._asdict()).scalar
    return None if data is None else Tally.parse(data)


class Tallies:
    def __init__(self, session: Session) -> None:
        self._session = session
        # What the table holds, or None where it has no row, once `_answers` have been adopted.
        self._stored: dict[TallyKey, bytes | None] = {}
        self._answers: list[Answer] = []
        self._open: dict[TallyKey, Tally] = {}
        self._dirty: set[TallyKey] = set()

    def expect(self, keys: Iterable[TallyKey]) -> None:
        if new := list({key for key in keys if key not in self._stored}):
            self._stored.update(dict.fromkeys(new))
            self._answers.append(self._session.ask(_BY_KEYS, keys=new))

    def offer(self, key: TallyKey, data: bytes | None) -> None:
        """Takes a tally that was read along with one of its members."""
        self._stored.setdefault(key, data)

    def get(self, key: TallyKey) -> Tally:
        """Returns the tally, or an empty one. After changing it, call `save`."""
        if (tally := self._open.get(key)) is None:
            self.expect([key])
            while self._answers:
                rows = self._answers.pop().rows
                self._stored.update((TallyKey(*found), data) for *found, data in rows)
            data = self._stored[key]
            tally = self._open[key] = Tally() if data is None else Tally.parse(data)
        return tally

    def save(self, key: TallyKey) -> None:
        self._dirty.add(key)

    def move(self, row: Row, before: Record | None, after: Record, at: int) -> None:
        old, new = None if before is None else Share.of(before), Share.of(after)
        if old != new:
            for key in {EVERYTHING, TallyKey("", *row.key[:2]), row.group_key}:
                self.get(key).move(old, new, at)
                self._dirty.add(key)

    def delete(self, row: Row) -> None:
        share = Share.of(row.record)
        for key in {EVERYTHING, TallyKey("", *row.key[:2]), row.group_key}:
            if key.group_id:
                self.get(key).remember(share)
            else:
                self.get(key).move(share, None, 0)
            self._dirty.add(key)

    def forget(self, key: TallyKey) -> None:
        """Has a group be as if it had never had a member."""
        self._open[key] = Tally()
        self._dirty.add(key)

    def take_warnings(self, now: Now, *only: TallyKey) -> Iterator[tuple[TallyKey, Group]]:
        """Yields the groups in hand that have newly used 80% of their budget, or all of it."""
        for key in only or self._open:
            tally = self._open[key]
            if (control := tally.control) and (
                level := tally.warning_level(now.stored)
            ) > control.warned:
                control.warned = level
                self._dirty.add(key)
                yield key, tally.to_group(key.group_id, now)

    def flush(self, signals: Signals) -> int | None:
        """Returns the first of the deadlines that it wrote."""
        inserts: list[dict[str, object]] = []
        updates: list[dict[str, object]] = []
        deadlines = []
        for key in self._dirty:
            tally, existed = self._open[key], self._stored[key] is not None
            if key.group_id and tally.done:
                signals.send(group_channel(key.scope, key.group_id))
            if key.group_id and not tally.exists:
                self._session.write(_DELETE, **key._asdict())
                continue
            row = {**key._asdict(), "deadline": tally.deadline(), "data": tally.serialise()}
            (updates if existed else inserts).append(row)
            deadlines.append(tally.deadline())
        self._session.write_many(_INSERT, inserts)
        self._session.write_many(_UPDATE, updates)
        return min((at for at in deadlines if at is not None), default=None)
