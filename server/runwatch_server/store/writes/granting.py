"""Grant."""

from runwatch_server.selection import Scope
from runwatch_server.store.batch import Batch
from runwatch_server.store.ledger import Balance
from runwatch_server.store.repeats import RequestId
from runwatch_server.store.writer import Write


class Grant(Write[Balance]):
    def __init__(self, scope: Scope, points: int, request_id: RequestId) -> None:
        self.request_ids = (request_id,)
        self._scope, self._points = scope, points

    def run(self, batch: Batch) -> Balance:
        if batch.repeats.recall(self.request_ids[0]) is None:
            batch.ledger.add(self._scope, granted=self._points)
            batch.repeats.remember(self.request_ids[0], for_good=True)
            batch.changed = True
        return batch.ledger.balance(self._scope)
