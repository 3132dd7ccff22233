"""Compare: finds the members, reads one value of each, and then the rows of the first."""

from collections.abc import Generator, Iterator

from google.protobuf.struct_pb2 import Value
from sqlalchemy import bindparam, select

from runwatch.shared.errors import invalid, too_much
from runwatch.v1.operation_pb2 import Operation
from runwatch.v1.output_service_pb2 import (
    CompareRequest,
    CompareResponse,
    Comparison,
    MetricSummary,
)
from runwatch_server.common import bounds
from runwatch_server.common.selection import Scope, Selection
from runwatch_server.features.output.order import STATISTICS, Order, SortValue
from runwatch_server.features.output.tables import series
from runwatch_server.kernel.records import queries
from runwatch_server.kernel.records.filters import matching
from runwatch_server.kernel.records.loading import read_records
from runwatch_server.kernel.records.search import Search
from runwatch_server.kernel.store import PausingRead, Store
from runwatch_server.kernel.tables import operations
from runwatch_server.rpc import reads
from runwatch_server.rpc.call import Call
from runwatch_server.rpc.validation import fields, filters
from runwatch_server.sql.prepared import Prepared, among

# A slice reads one value of this many members, or the whole rows of this many.
_VALUES_AT_ONCE, _ROWS_AT_ONCE = 256, 32
# This covers what a response takes beside its rows and ids.
_SLACK = 64

_overall = (
    select(series.c.overall)
    .where(series.c.seq == operations.c.seq, series.c.name == bindparam("name"))
    .scalar_subquery()
)
_MEMBERS = Prepared(
    select(*operations.c["seq", "id"], _overall).where(among(operations.c.seq, "seqs"))
)
_SERIES = Prepared(select(*series.c["seq", "name", "overall"]).where(among(series.c.seq, "seqs")))


async def compare(request: CompareRequest, call: Call) -> CompareResponse:
    scope, store = call.principal.scope(request.scope), call.backend.store
    order = Order.parse(request.order_by, request.descending)
    limit = fields.number(request.limit, "limit") or bounds.COMPARED
    selection = await filters.select(request.filter, request.scope, call)
    if not (selection.ids or selection.group_id or selection.parent_id or selection.root_id):
        raise invalid("filter", "must name ids, a group, a parent or a root")
    # Spaces around a name are part of it only if some member has such a name.
    for name in dict.fromkeys([order.name, order.name.strip()]):
        ranking = Ranking(store, scope, selection, order._replace(name=name), limit)
        await store.read_in_slices(ranking)
        if ranking.has_values:
            break
    return ranking.response


class Ranking(PausingRead):
    """Work that is deleted between two slices is left out."""

    def __init__(
        self, store: Store, scope: Scope, selection: Selection, order: Order, limit: int
    ) -> None:
        self.response, self.has_values = CompareResponse(), False
        self._store, self._scope, self._selection = store, scope, selection
        self._order, self._limit = order, limit
        self._seqs: dict[str, int] = {}

    def _work(self) -> Iterator[None]:
        order = self._order
        values = yield from self._find_members()
        if order.source not in ("", *STATISTICS):
            yield from self._read_values(values)
        ids = order.sorted(values.items())
        if order.descending and not order.source:
            ids.reverse()
        self.response.total = len(ids)
        self.has_values = any(value is not None for value in values.values())
        rows = yield from self._read_rows(ids[: self._limit])
        # Values may have changed since they were ranked.
        wall = self._store.clock.read().wall
        self.response.rows.extend(order.sorted((row, order.value_of(row, wall)) for row in rows))

    def _find_members(self) -> Generator[None, None, dict[str, SortValue]]:
        """Returns their ids in order of creation, with their values if those are a metric's."""
        search, order = Search(self._selection, 0), self._order
        name = order.name if order.source in STATISTICS else ""
        values: dict[str, SortValue] = {}
        while not search.finished:
            seqs = search.advance(self._session, _VALUES_AT_ONCE)
            for start in range(0, len(seqs), _VALUES_AT_ONCE):
                some = seqs[start : start + _VALUES_AT_ONCE]
                for seq, id, data in sorted(self._session.read(_MEMBERS, seqs=some, name=name)):
                    self._seqs[id] = seq
                    values[id] = data and order.value_of_metric(MetricSummary.FromString(data))
                yield
            if len(values) > bounds.COMPARED:
                raise too_much("filter", f"matches over {bounds.COMPARED:,} operations; narrow it")
            yield
        return values

    def _read_values(self, values: dict[str, SortValue]) -> Iterator[None]:
        ids, store = list(values), self._store
        while ids:
            now, some = store.clock.read(), self._existing(ids[:_VALUES_AT_ONCE])
            if self._order.source == "input":
                inputs, _ = queries.read_operations(self._session, self._scope, some)
                found = [Operation(input=Value.FromString(data or b"")) for _, data in inputs]
            else:
                seqs = [self._seqs[id] for id in some]
                records, _ = read_records(self._session, seqs, bounds.PAGE_BYTES, at_least_one=True)
                found = store.view(self._session, records, now)
            for id, operation in zip(some, found, strict=False):
                values[id] = self._order.value_of_operation(operation, now.wall)
            ids[:_VALUES_AT_ONCE] = some[len(found) :]
            yield

    def _read_rows(self, ids: list[str]) -> Generator[None, None, list[Comparison]]:
        """Returns the rows that fit into the response, and lists the other ids there."""
        rows: list[Comparison] = []
        store, room = self._store, bounds.PAGE_BYTES
        # One row may pass a page, but beside thousands of ids it could pass a whole message.
        largest = bounds.REQUEST_BYTES - CompareResponse(remaining_ids=ids).ByteSize() - _SLACK
        while ids and room > 0 and len(rows) < bounds.PAGE_SIZE:
            some = ids[: min(_ROWS_AT_ONCE, bounds.PAGE_SIZE - len(rows))]
            left, now = self._existing(some), store.clock.read()
            batch = reads.read_batch(self._session, store, self._scope, left, now)
            metrics: dict[int, dict[str, MetricSummary]] = {self._seqs[id]: {} for id in some}
            for seq, name, overall in self._session.read(_SERIES, seqs=list(metrics)):
                metrics[seq][name] = MetricSummary.FromString(overall)
            too_large = []
            for operation in batch.operations:
                row = Comparison(operation=operation, metrics=metrics[self._seqs[operation.id]])
                room -= row.ByteSize()
                if room < 0 and (rows or row.ByteSize() > largest):
                    too_large.append(operation.id)
                else:
                    rows.append(row)
            ids[: len(some)] = [*too_large, *batch.unread_ids]
            yield
        self.response.remaining_ids.extend(ids)
        return rows

    def _existing(self, ids: list[str]) -> list[str]:
        """Leaves out deleted work, whose id may since have gone to work that does not match."""
        seqs = set(matching(self._session, [self._seqs[id] for id in ids], {}))
        return [id for id in ids if self._seqs[id] in seqs]
