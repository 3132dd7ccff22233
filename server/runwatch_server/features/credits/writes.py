"""SetPrice, and Grant, Debit, Refund and Adjust, whose request ids are remembered for good."""

from dataclasses import dataclass

from sqlalchemy import select

from runwatch.v1.credit_service_pb2 import ENTRY_KIND_DEBIT, ENTRY_KIND_GRANT
from runwatch.v1.operation_pb2 import Operation
from runwatch_server import lifecycle
from runwatch_server.common.access import SERVER, Actor
from runwatch_server.common.record_pb2 import Effect
from runwatch_server.common.selection import Key
from runwatch_server.features.credits.balances import AccountKey, Balance, Credits, Move, account_of
from runwatch_server.features.credits.prices import PriceKey
from runwatch_server.features.usage.tables import usage
from runwatch_server.kernel.idempotency import RequestId
from runwatch_server.kernel.transaction import Transaction
from runwatch_server.kernel.write import Write
from runwatch_server.sql.prepared import Prepared, having

_USAGE = Prepared(select(*usage.c["kind", "state", "account"]).where(*having(usage, "seq")))


@dataclass
class SetPrice(Write[None]):
    key: PriceKey
    # None removes the price.
    points: str | None

    def __post_init__(self) -> None:
        self.wanted = [self.key]

    def run(self, tx: Transaction) -> None:
        tx.part(Credits).prices.set(self.key, self.points)


@dataclass
class Transfer(Write[Balance]):
    """Grants points, or debits them if they are negative."""

    key: AccountKey
    points: int
    request_id: RequestId
    actor: Actor = SERVER
    reason: str = ""

    def __post_init__(self) -> None:
        self.wanted = [self.key]

    def run(self, tx: Transaction) -> Balance:
        key, request_id, points = self.key, self.request_id, self.points
        credits = tx.part(Credits)
        if tx.idempotency.recall(request_id) is None:
            credits.balance(key).require(max(0, -points), "points", "a debit")
            kind = ENTRY_KIND_DEBIT if points < 0 else ENTRY_KIND_GRANT
            credits.add(key, Move(kind, points, tx.clock.wall, self.actor, self.reason))
            tx.idempotency.remember(request_id, for_good=True)
        return credits.balance(key)


@dataclass
class Correct(Write[tuple[Operation, Balance]]):
    """Refunds a task, or adjusts an operation's cost."""

    key: Key
    command: lifecycle.Refund | lifecycle.Adjust
    actor: Actor
    request_id: RequestId

    def __post_init__(self) -> None:
        self.keys = [self.key]

    def run(self, tx: Transaction) -> tuple[Operation, Balance]:
        key, request_id = self.key, self.request_id
        effect, found = tx.idempotency.recall(request_id), tx.find(key)
        if effect is not None and (found is None or effect.seq not in (0, found.seq)):
            return _deleted(tx, key, effect.seq)
        row = found or tx.get(key)
        if effect is None:
            tx.apply(row, self.command, self.actor)
            tx.idempotency.remember(request_id, Effect(seq=row.seq), for_good=True)
        return tx.view(row), tx.part(Credits).balance(account_of(row.record.operation))


def _deleted(tx: Transaction, key: Key, seq: int) -> tuple[Operation, Balance]:
    """Answers a repeat with what usage still knows. A request of format 0002 has no seq."""
    operation, balance = Operation(id=key.id, done=True), Balance("")
    operation.scope.workspace, operation.scope.environment = key.scope
    for kind, state, account in tx.session.read(_USAGE, seq=seq):
        operation.kind, operation.state = kind, state
        balance = tx.part(Credits).balance(AccountKey(*key.scope, account))
    return operation, balance
