"""Create and BatchCreate."""

from collections.abc import Sequence
from typing import NamedTuple

from runwatch._errors import IdTaken
from runwatch.v1 import operation_pb2
from runwatch.v1.worker_service_pb2 import BatchCreateResponse, CreateResponse, OperationSpec
from runwatch_server import lifecycle
from runwatch_server.record_pb2 import Effect
from runwatch_server.selection import Key, Scope
from runwatch_server.store.batch import Batch
from runwatch_server.store.repeats import RequestId
from runwatch_server.store.writer import Write
from runwatch_server.store.writes import claiming


class Order(NamedTuple):
    # Validated, and with its id.
    spec: OperationSpec
    digest: bytes
    # Its place in the request, for messages.
    field: str


class BatchCreate(Write[BatchCreateResponse]):
    def __init__(
        self, scope: Scope, orders: Sequence[Order], actor: str, request_id: RequestId | None
    ) -> None:
        self.keys = [Key(*scope, order.spec.id) for order in orders]
        self.request_ids = [request_id] if request_id else []
        self._scope, self._orders, self._actor, self._request_id = scope, orders, actor, request_id

    def run(self, batch: Batch) -> BatchCreateResponse:
        effect = batch.repeats.recall(self._request_id)
        if effect is None:
            created = _create(batch, self._scope, self._orders, self._actor)
            effect = Effect(ids=[key.id for key in self.keys], revision=batch.revision)
            if created:
                batch.repeats.remember(self._request_id, effect)
        return BatchCreateResponse(ids=effect.ids, revision=effect.revision)


class Create(Write[CreateResponse]):
    def __init__(
        self,
        scope: Scope,
        order: Order,
        lease: claiming.Lease | None,
        actor: str,
        request_id: RequestId | None,
    ) -> None:
        self.keys = [Key(*scope, order.spec.id)]
        self.request_ids = [request_id] if request_id else []
        self._order, self._lease, self._actor, self._request_id = order, lease, actor, request_id

    def run(self, batch: Batch) -> CreateResponse:
        key, token = self.keys[0], ""
        if (effect := batch.repeats.recall(self._request_id)) is not None:
            row, token = claiming.recall(batch, effect), effect.claim_token
        else:
            created = _create(batch, key.scope, [self._order], self._actor)
            row = batch.get(key)
            if self._lease and row.record.operation.state == operation_pb2.STATE_QUEUED:
                token = claiming.take(batch, row, self._lease, self._actor)
            if created or token:
                batch.repeats.remember(self._request_id, claiming.effect_on(key, token))
        checkpoint = batch.checkpoint(row) if token else None
        return CreateResponse(operation=batch.view(row), claim_token=token, checkpoint=checkpoint)


def _create(batch: Batch, scope: Scope, orders: Sequence[Order], actor: str) -> bool:
    """All of them or none. False if all existed already."""
    scope_message = operation_pb2.Scope(**scope._asdict())
    new: dict[Key, tuple[Order, lifecycle.Outcome]] = {}
    quote = 0
    for order in orders:
        spec = order.spec
        key = Key(*scope, spec.id)
        if existing := batch.find(key) or (new[key][1] if key in new else None):
            if existing.record.spec_digest != order.digest:
                raise IdTaken(
                    f"{order.field}.id: {spec.id} exists with another spec; choose another id",
                    field=f"{order.field}.id",
                )
            continue
        metered = spec.HasField("generation") and batch.ledger.balance(scope).metered
        created = lifecycle.create(
            spec, scope_message, batch.now, metered=metered, field=order.field
        )
        created.record.spec_digest = order.digest
        quote += created.points
        batch.ledger.require(scope, quote, f"{order.field}.generation.points_per_image")
        new[key] = (order, created)
    for key, (order, created) in new.items():
        batch.insert(key, created, order.spec.input.SerializeToString(), actor)
    return bool(new)
