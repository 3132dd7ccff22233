"""Grant, Debit, Refund and Adjust. Their request ids are remembered for good."""

from sqlalchemy import select

from runwatch.v1.credit_service_pb2 import ENTRY_KIND_DEBIT, ENTRY_KIND_GRANT
from runwatch.v1.operation_pb2 import Operation
from runwatch_server import lifecycle
from runwatch_server.common.record_pb2 import Effect
from runwatch_server.common.selection import AccountKey, Key
from runwatch_server.features.credits.balances import Balance, Move
from runwatch_server.kernel.idempotency import RequestId
from runwatch_server.kernel.tables import usage
from runwatch_server.kernel.transaction import Transaction
from runwatch_server.kernel.write_queue import Write
from runwatch_server.sql.prepared import Prepared, having

_USAGE = Prepared(select(*usage.c["kind", "state", "account"]).where(*having(usage, "seq")))


class Transfer(Write[Balance]):
    """Grants points, or debits them if they are negative."""

    def __init__(
        self, key: AccountKey, points: int, request_id: RequestId, actor: str = "", reason: str = ""
    ) -> None:
        self.request_ids, self.accounts = (request_id,), (key,)
        self._points, self._actor, self._reason = points, actor, reason

    def run(self, tx: Transaction) -> Balance:
        (key,), (request_id,), points = self.accounts, self.request_ids, self._points
        if tx.idempotency.recall(request_id) is None:
            tx.balances.require(key, max(0, -points), "points", "a debit")
            kind = ENTRY_KIND_DEBIT if points < 0 else ENTRY_KIND_GRANT
            tx.balances.add(key, Move(kind, points, tx.clock.wall, self._actor, self._reason))
            tx.idempotency.remember(request_id, for_good=True)
        return tx.balances.balance(key)


class Correct(Write[tuple[Operation, Balance]]):
    """Refunds a task, or adjusts an operation's cost."""

    def __init__(
        self,
        key: Key,
        command: lifecycle.Refund | lifecycle.Adjust,
        actor: str,
        request_id: RequestId,
    ) -> None:
        self.keys, self.request_ids = (key,), (request_id,)
        self._command, self._actor = command, actor

    def run(self, tx: Transaction) -> tuple[Operation, Balance]:
        (key,), (request_id,) = self.keys, self.request_ids
        effect, found = tx.idempotency.recall(request_id), tx.find(key)
        if effect is not None and (found is None or effect.seq not in (0, found.seq)):
            return _deleted(tx, key, effect.seq)
        row = found or tx.get(key)
        if effect is None:
            tx.apply(row, self._command, self._actor)
            tx.idempotency.remember(request_id, Effect(seq=row.seq), for_good=True)
        account = AccountKey(*key.scope, row.record.operation.account)
        return tx.view(row), tx.balances.balance(account)


def _deleted(tx: Transaction, key: Key, seq: int) -> tuple[Operation, Balance]:
    """Answers a repeat with what usage still knows. A request of format 0002 has no seq."""
    operation, balance = Operation(id=key.id, done=True), Balance("")
    operation.scope.workspace, operation.scope.environment = key.scope
    tx.usage.flush()
    for kind, state, account in tx.session.read(_USAGE, seq=seq):
        operation.kind, operation.state = kind, state
        balance = tx.balances.balance(AccountKey(*key.scope, account))
    return operation, balance
