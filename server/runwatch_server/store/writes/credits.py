"""Grant, Debit, Refund and Adjust. Their request ids are remembered for good."""

from runwatch.v1.credit_service_pb2 import ENTRY_KIND_DEBIT, ENTRY_KIND_GRANT
from runwatch.v1.operation_pb2 import Operation
from runwatch_server import lifecycle
from runwatch_server.common.selection import AccountKey, Key
from runwatch_server.store.parts.balances import Balance, Move
from runwatch_server.store.parts.idempotency import RequestId
from runwatch_server.store.transaction import Transaction
from runwatch_server.store.writer import Write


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
            tx.balances.add(key, Move(kind, points, tx.now, self._actor, self._reason))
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
        repeated = tx.idempotency.recall(request_id) is not None
        row = tx.get(key)
        if not repeated:
            tx.apply(row, self._command, self._actor)
            tx.idempotency.remember(request_id, for_good=True)
        account = AccountKey(*key.scope, row.record.operation.account)
        return tx.view(row), tx.balances.balance(account)
