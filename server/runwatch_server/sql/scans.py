"""Scans indexes a window at a time, so that no query passes over an unbounded number of rows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import BigInteger, ColumnElement, Table, bindparam, func, select, tuple_

from runwatch_server.sql.prepared import Prepared, collect
from runwatch_server.sql.session import Answer, Session

# A search that would need more prefixes than this takes a broader index instead.
MOST_PREFIXES = 32
# No window holds more rows, in all its prefixes together.
LARGEST_WINDOW = 2048


class Index:
    """An index whose leading columns are fixed, and whose last column is a position to go by."""

    _POSITION_COLUMNS = 1

    def __init__(
        self, table: Table, *columns: str, where: Sequence[ColumnElement[bool]] = ()
    ) -> None:
        listed, split = list(table.c[columns]), -self._POSITION_COLUMNS
        prefix, position = listed[:split], listed[split:]
        self._statements = {
            descending: Prepared(
                _window(prefix, position, where, descending, ranged=False),
                postgres=_window(prefix, position, where, descending, ranged=bool(prefix)),
            )
            for descending in (False, True)
        }

    def ask(
        self, session: Session, values: Sequence[Any], after: int, size: int, descending: bool
    ) -> Answer:
        fixed = {f"v{place}": value for place, value in enumerate(values)}
        return session.ask(self._statements[descending], size=size, **self._start(after), **fixed)

    def positions(self, answer: Answer) -> list[int]:
        return answer.collected

    def _start(self, after: int) -> dict[str, int]:
        return {"after0": after}


class PairIndex(Index):
    """An index whose position is in its last two columns, which `pack` joins into one number."""

    _POSITION_COLUMNS = 2

    def positions(self, answer: Answer) -> list[int]:
        return list(map(pack, *map(msgspec.json.decode, answer.rows[0])))

    def _start(self, after: int) -> dict[str, int]:
        return dict(zip(("after0", "after1"), unpack(after), strict=True))


def pack(first: int, second: int) -> int:
    """Returns a number that sorts as the pair does. `second` must not be negative."""
    return (first << 63) + second


def unpack(position: int) -> tuple[int, int]:
    return divmod(position, 1 << 63)


@dataclass(slots=True)
class Scan:
    """One way to search: an index, and each prefix, which is a value of its leading columns."""

    index: Index
    prefixes: Sequence[Sequence[Any]]


class Window(NamedTuple):
    positions: list[int]
    # Every position up to here that the scan has is among them. None means all to the end.
    reach: int | None


class AskedWindow:
    """The next positions, by whichever scan gets furthest with about `size` rows.

    Each scan must hold all that the search is for. The one that gets furthest is the most
    selective here, which needs no statistics to find out.
    """

    def __init__(
        self,
        session: Session,
        scans: Sequence[Scan],
        after: int,
        size: int,
        descending: bool = False,
    ) -> None:
        self._sign = -1 if descending else 1
        self._asked = []
        for scan in scans:
            share = max(2, size // max(1, len(scan.prefixes)))
            answers = [
                scan.index.ask(session, one, after, share, descending) for one in scan.prefixes
            ]
            self._asked.append((scan.index, share, answers))

    def read(self) -> Window:
        sign, windows = self._sign, []
        for index, share, answers in self._asked:
            found = [[sign * at for at in index.positions(answer)] for answer in answers]
            reach = min((max(prefix) for prefix in found if len(prefix) == share), default=None)
            within = [at for prefix in found for at in prefix if reach is None or at <= reach]
            windows.append((reach is None, reach or -len(within), within))
        complete, reach, within = max(windows, key=lambda window: window[:2])
        return Window([sign * at for at in sorted(within)], None if complete else sign * reach)


def read_window(
    session: Session, scans: Sequence[Scan], after: int, size: int, *, descending: bool = False
) -> Window:
    return AskedWindow(session, scans, after, size, descending).read()


def within(
    scopes: Sequence[Sequence[Any]] | None, index: Index, values: Collection[Any] | None
) -> list[Scan]:
    """A scan with a prefix for each value in each scope, unless that makes too many."""
    if scopes is None or values is None or len(scopes) * len(values) > MOST_PREFIXES:
        return []
    return [Scan(index, [(*scope, value) for scope in scopes for value in values])]


class BatchDeletion:
    """Deletes the first rows that meet a condition, in the order of an index that serves it."""

    def __init__(
        self, table: Table, condition: ColumnElement[bool], *order: ColumnElement[Any]
    ) -> None:
        key = table.primary_key.columns
        size = bindparam("size", type_=BigInteger)
        first = select(*key).where(condition).order_by(*order).limit(size)
        self._count = Prepared(select(func.count()).select_from(first.subquery()))
        self._delete = Prepared(table.delete().where(tuple_(*key).in_(first)))

    def run(self, session: Session, size: int, **parameters: Any) -> bool:
        """Returns whether there were any. If not, it has written nothing."""
        if found := session.ask(self._count, size=size, **parameters).scalar:
            session.write(self._delete, size=size, **parameters)
        return bool(found)


def _window(
    prefix: Sequence[ColumnElement[Any]],
    position: Sequence[ColumnElement[int]],
    where: Sequence[ColumnElement[bool]],
    descending: bool,
    *,
    ranged: bool,
) -> Any:
    """With `ranged`, the last fixed column is a range of one value and part of the order.

    Then only this index has the order that is asked for. Otherwise PostgreSQL may take a broader
    one, on the strength of old statistics, and pass over all that does not match.
    """
    fixed = [(column, bindparam(f"v{n}", type_=column.type)) for n, column in enumerate(prefix)]
    order: list[ColumnElement[Any]] = [*position]
    after = [bindparam(f"after{n}", type_=column.type) for n, column in enumerate(position)]
    conditions = [*where]
    if ranged:
        column, value = fixed.pop()
        order, after = [column, *order], [value, *after]
        conditions.append(column >= value if descending else column <= value)
    conditions += [column == value for column, value in fixed]
    here, start = (tuple_(*row) if len(row) > 1 else row[0] for row in (order, after))
    query = select(*position).where(*conditions, here < start if descending else here > start)
    query = query.order_by(*(column.desc() if descending else column for column in order))
    return select(*map(collect, query.limit(bindparam("size")).subquery().c))
