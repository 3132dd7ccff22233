"""The balances part of a transaction: points, in millionths, and the entries that move them."""

import secrets
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

from sqlalchemy import select

from runwatch._errors import InsufficientCredits
from runwatch._money import read_points, write_points
from runwatch.v1 import credit_service_pb2 as pb
from runwatch_server.common.selection import AccountKey
from runwatch_server.common.times import assign
from runwatch_server.kernel.tables import balances, entries
from runwatch_server.sql.prepared import Prepared, insert_into, joined_by_key, update_by
from runwatch_server.sql.session import Answer, Session

_READ = Prepared(select(balances).select_from(joined_by_key(balances, "keys")))
_INSERT = insert_into(balances)
_UPDATE = update_by(balances, ["entries", "granted", "net_charged"])
_INSERT_ENTRY = insert_into(entries)


class Balance(NamedTuple):
    account: str
    id: int = 0
    entries: int = 0
    granted: int = 0
    net_charged: int = 0

    @classmethod
    def of_row(cls, row: tuple[Any, ...]) -> Self:
        _, _, account, id, count, granted, net_charged = row
        return cls(account, id, count, read_points(granted), read_points(net_charged))

    @property
    def metered(self) -> bool:
        return bool(self.account or self.entries)

    @property
    def remaining(self) -> int:
        return self.granted - self.net_charged

    def to_message(self) -> pb.Balance:
        return pb.Balance(
            account=self.account,
            metered=self.metered,
            granted_points=write_points(self.granted),
            net_charged_points=write_points(self.net_charged),
            remaining_points=write_points(self.remaining),
        )


class Move(NamedTuple):
    """An entry that is yet to be made. Its points are signed, and its time is wall time."""

    kind: pb.EntryKind.ValueType
    points: int
    at: int
    actor: str = ""
    reason: str = ""
    operation_id: str = ""
    seq: int | None = None


def read_balance(session: Session, key: AccountKey) -> Balance:
    return Balances(session).balance(key)


class Balances:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._balances: dict[AccountKey, Balance] = {}
        self._answers: list[Answer] = []
        # Moves wait here until their balance is needed, so that many balances share one read.
        self._waiting: defaultdict[AccountKey, list[Move]] = defaultdict(list)
        # Whether each changed balance is new.
        self._dirty: dict[AccountKey, bool] = {}
        self._entries: list[dict[str, Any]] = []

    def expect(self, keys: Iterable[AccountKey]) -> None:
        if new := list({key for key in keys if key not in self._balances}):
            self._balances.update((key, Balance(key.account)) for key in new)
            self._answers.append(self._session.ask(_READ, keys=new))

    def balance(self, key: AccountKey) -> Balance:
        self.expect([key])
        while self._answers:
            rows = self._answers.pop().rows
            self._balances.update((AccountKey(*row[:3]), Balance.of_row(row)) for row in rows)
        for move in self._waiting.pop(key, ()):
            self._enter(key, move)
        return self._balances[key]

    def require(self, key: AccountKey, points: int, field: str, what: str = "a quote") -> None:
        if points and points > (remaining := self.balance(key).remaining):
            facts = {"quote": write_points(points), "remaining": write_points(remaining)}
            raise InsufficientCredits(
                f"{field} makes {what} of {facts['quote']} points, and {facts['remaining']} "
                "remain; grant more or order less",
                field=field,
                metadata=facts,
            )

    def add(self, key: AccountKey, move: Move) -> None:
        self._waiting[key].append(move)

    def expect_waiting(self) -> None:
        self.expect(self._waiting)

    def flush(self) -> None:
        self.expect_waiting()
        for key in list(self._waiting):
            self.balance(key)
        for statement, new in ((_INSERT, True), (_UPDATE, False)):
            rows = [self._row(key) for key, is_new in self._dirty.items() if is_new is new]
            self._session.write_many(statement, rows)
        self._session.write_many(_INSERT_ENTRY, self._entries)
        self._dirty, self._entries = {}, []

    def forget(self, key: AccountKey) -> None:
        """Takes note that a flushed balance has been given another name."""
        self._balances[key] = Balance(key.account)

    def _enter(self, key: AccountKey, move: Move) -> None:
        old = self._balances[key]
        self._dirty.setdefault(key, not old.entries)
        granted = move.points if move.kind == pb.ENTRY_KIND_GRANT else 0
        charged = granted - move.points
        id = old.id or secrets.randbits(63)
        new = Balance(
            key.account, id, old.entries + 1, old.granted + granted, old.net_charged + charged
        )
        self._balances[key] = new
        entry = pb.Entry(
            kind=move.kind,
            points=write_points(move.points),
            remaining_points=write_points(new.remaining),
            operation_id=move.operation_id,
            actor=move.actor,
        )
        assign(entry.at, move.at)
        self._entries.append(
            {
                "balance_id": id,
                "number": new.entries,
                "seq": move.seq,
                # PostgreSQL's text cannot hold a NUL.
                "reason": move.reason.replace("\0", "\ufffd"),
                "data": entry.SerializeToString(),
            }
        )

    def _row(self, key: AccountKey) -> dict[str, Any]:
        balance = self._balances[key]
        sums = {"granted": balance.granted, "net_charged": balance.net_charged}
        written = {name: write_points(points) for name, points in sums.items()}
        return {**key._asdict(), "id": balance.id, "entries": balance.entries, **written}
