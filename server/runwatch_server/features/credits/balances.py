"""Balances within a transaction: points, in millionths, and the entries that move them."""

import secrets
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, Self

from sqlalchemy import select

from runwatch.shared.errors import InsufficientCredits
from runwatch.shared.money import read_points, write_points
from runwatch.v1 import credit_service_pb2 as pb
from runwatch.v1.operation_pb2 import KIND_GENERATION, Operation
from runwatch_server import lifecycle
from runwatch_server.common.access import SERVER, Actor
from runwatch_server.common.times import SECOND, assign
from runwatch_server.features.credits import receipts
from runwatch_server.features.credits.prices import PriceKey, PriceList
from runwatch_server.features.credits.tables import balances, entries
from runwatch_server.kernel.interface import Change, Creation, Part
from runwatch_server.kernel.records.rows import Row
from runwatch_server.kernel.transaction import Transaction
from runwatch_server.lifecycle import pricing
from runwatch_server.lifecycle.commands import Signer
from runwatch_server.sql.loader import Loader
from runwatch_server.sql.prepared import Prepared, insert_into, joined_by_key, update_by
from runwatch_server.sql.session import Session

_READ = Prepared(select(balances).select_from(joined_by_key(balances, "keys")))
_INSERT = insert_into(balances)
_UPDATE = update_by(balances, ["entries", "granted", "net_charged"])


class AccountKey(NamedTuple):
    workspace: str
    environment: str
    # It is empty for the scope's own balance.
    account: str = ""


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

    def require(self, points: int, field: str, what: str) -> None:
        if points and points > self.remaining:
            facts = {"quote": write_points(points), "remaining": write_points(self.remaining)}
            raise InsufficientCredits(
                f"{field} makes {what} of {facts['quote']} points, and {facts['remaining']} "
                "remain; grant more or order less",
                field=field,
                metadata=facts,
            )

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
    actor: Actor = SERVER
    reason: str = ""
    operation_id: str = ""
    seq: int | None = None


def account_of(operation: Operation) -> AccountKey:
    return AccountKey(operation.scope.workspace, operation.scope.environment, operation.account)


def read_balance(session: Session, key: AccountKey) -> Balance:
    rows = session.read(_READ, keys=[key])
    return Balance.of_row(rows[0]) if rows else Balance(key.account)


class Credits(Part):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.prices = PriceList(session)
        self._balances = Loader(
            lambda keys: session.load(_READ, keys=keys),
            lambda *row: (AccountKey(*row[:3]), Balance.of_row(row)),
        )
        # Moves wait here until their balance is needed, so that many balances share one read.
        self._waiting: defaultdict[AccountKey, list[Move]] = defaultdict(list)
        # Whether each changed balance is new.
        self._dirty: dict[AccountKey, bool] = {}
        self._signer: Signer | None = None

    def read_ahead(self, wanted: Sequence[object]) -> None:
        keys = [one for one in wanted if isinstance(one, AccountKey)]
        names = [one for one in wanted if isinstance(one, PriceKey)]
        for one in wanted:
            if isinstance(one, Creation) and one.spec.HasField("generation"):
                keys.append(AccountKey(*one.scope, one.spec.account))
                names.append(PriceKey(*one.scope, one.spec.name))
        self._balances.expect(keys)
        self.prices.expect(names)

    def before_create(
        self, tx: Transaction, created: lifecycle.Transition, field: str, sums: Counter[object]
    ) -> None:
        operation = created.record.operation
        if operation.kind != KIND_GENERATION:
            return
        balance = self.balance(key := account_of(operation))
        listed = self.prices.get(PriceKey(key.workspace, key.environment, operation.name))
        pricing.apply_price(created, listed, field)
        if balance.metered:
            lifecycle.meter(created)
            sums[key] += created.points
            balance.require(sums[key], pricing.quote_field(created, field), "a quote")

    def before_change(self, tx: Transaction, row: Row, command: lifecycle.Command) -> None:
        if row.record.operation.kind == KIND_GENERATION and isinstance(command, lifecycle.Report):
            # Those who verify a receipt compare its time with their own clocks.
            command.sign = partial(self._sign, (tx.clock.wall - tx.advance) // SECOND)

    def after_change(self, tx: Transaction, change: Change) -> None:
        row, _, transition, actor, _ = change
        if points := transition.points:
            kind = pb.ENTRY_KIND_CHARGE if points > 0 else pb.ENTRY_KIND_REFUND
            move = Move(kind, -points, tx.clock.wall, actor, transition.reason, row.key.id, row.seq)
            self.add(account_of(row.record.operation), move)

    def before_commit(self, tx: Transaction) -> None:
        self._balances.expect(self._waiting)

    @classmethod
    def add_details(cls, session: Session, operations: Sequence[Operation]) -> None:
        if tasks := [one for one in operations if one.kind == KIND_GENERATION]:
            credits = cls(session)
            credits._balances.expect(map(account_of, tasks))
            for task in tasks:
                if (balance := credits.balance(account_of(task))).metered:
                    task.generation.credits_remaining = write_points(balance.remaining)

    def balance(self, key: AccountKey) -> Balance:
        balance = self._balances.get(key) or Balance(key.account)
        for move in self._waiting.pop(key, ()):
            self._dirty.setdefault(key, not balance.entries)
            self._balances.put(key, balance := self._enter(balance, move))
        return balance

    def add(self, key: AccountKey, move: Move) -> None:
        self._waiting[key].append(move)
        self._session.defer(self._flush, balances, entries)

    def forget(self, key: AccountKey) -> None:
        """Takes note that a balance has been given another name."""
        self._balances.put(key, None)

    def _sign(self, issued_at: int, claims: dict[str, str | int]) -> str:
        self._signer = self._signer or receipts.signer(receipts.read_keys(self._session)[-1])
        return self._signer(claims | {"iat": issued_at})

    def _flush(self) -> None:
        self._balances.expect(self._waiting)
        for key in list(self._waiting):
            self.balance(key)
        for statement, new in ((_INSERT, True), (_UPDATE, False)):
            rows = [self._row(key) for key, is_new in self._dirty.items() if is_new is new]
            self._session.write_many(statement, rows)
        self._dirty = {}

    def _enter(self, old: Balance, move: Move) -> Balance:
        granted = move.points if move.kind == pb.ENTRY_KIND_GRANT else 0
        charged = granted - move.points
        id = old.id or secrets.randbits(63)
        new = Balance(
            old.account, id, old.entries + 1, old.granted + granted, old.net_charged + charged
        )
        entry = pb.Entry(
            kind=move.kind,
            points=write_points(move.points),
            remaining_points=write_points(new.remaining),
            operation_id=move.operation_id,
            actor=move.actor.name,
        )
        assign(entry.at, move.at)
        self._session.insert(
            entries,
            {
                "balance_id": id,
                "number": new.entries,
                "seq": move.seq,
                # PostgreSQL's text cannot hold a NUL.
                "reason": move.reason.replace("\0", "\ufffd"),
                "on_behalf_of": move.actor.on_behalf_of,
                "data": entry.SerializeToString(),
            },
        )
        return new

    def _row(self, key: AccountKey) -> dict[str, Any]:
        balance = self.balance(key)
        sums = {"granted": balance.granted, "net_charged": balance.net_charged}
        written = {name: write_points(points) for name, points in sums.items()}
        return {**key._asdict(), "id": balance.id, "entries": balance.entries, **written}
