"""Create, BatchCreate and Rerun."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from runwatch.shared.errors import IdTaken, RequestIdReused, WrongState
from runwatch.v1 import operation_pb2
from runwatch.v1.worker_service_pb2 import (
    BatchCreateResponse,
    CreateResponse,
    OperationSpec,
    TraceContext,
)
from runwatch_server import lifecycle
from runwatch_server.common.access import Actor
from runwatch_server.common.digests import digest
from runwatch_server.common.formatting import state_name
from runwatch_server.common.record_pb2 import Effect, Record
from runwatch_server.common.selection import Key, Scope
from runwatch_server.kernel.idempotency import RequestId
from runwatch_server.kernel.interface import Creation
from runwatch_server.kernel.records.rows import Row
from runwatch_server.kernel.transaction import Transaction
from runwatch_server.kernel.write import ActionResult, Write
from runwatch_server.kernel.writes import parents
from runwatch_server.kernel.writes.claim import LeaseTerms, require_unsettled, take
from runwatch_server.lifecycle import checkpoints, claims
from runwatch_server.lifecycle.trees import adopt


class ValidatedSpec(NamedTuple):
    # Its id is filled in.
    spec: OperationSpec
    digest: bytes
    # Its place in the request, for messages.
    field: str
    trace_context: TraceContext | None = None
    price_terms: lifecycle.PriceTerms = lifecycle.PriceTerms()


@dataclass
class CreateMany(Write[BatchCreateResponse]):
    scope: Scope
    specs: Sequence[ValidatedSpec]
    actor: Actor
    request_id: RequestId | None

    def __post_init__(self) -> None:
        self.keys = _keys(self.scope, self.specs)
        self.wanted = [Creation(self.scope, one.spec) for one in self.specs]

    def run(self, tx: Transaction) -> BatchCreateResponse:
        effect = _recall(tx, self.request_id, self.specs)
        if effect is None:
            created = _create(tx, self.scope, self.specs, self.actor)
            effect = Effect(ids=[one.spec.id for one in self.specs], revision=tx.events.revision)
            if created:
                tx.idempotency.remember(_id_as_sent(self.request_id, self.specs), effect)
        return BatchCreateResponse(ids=effect.ids, revision=effect.revision)


@dataclass
class CreateOne(Write[CreateResponse]):
    scope: Scope
    validated: ValidatedSpec
    lease: LeaseTerms | None
    actor: Actor
    request_id: RequestId | None

    def __post_init__(self) -> None:
        self.keys = _keys(self.scope, [self.validated])
        self.wanted = [Creation(self.scope, self.validated.spec)]
        self.sessions = [self.lease.session] if self.lease and self.lease.call else []

    def run(self, tx: Transaction) -> CreateResponse:
        key, token = self.keys[0], ""
        if (effect := _recall(tx, self.request_id, [self.validated])) is not None:
            row = tx.get(Key(effect.workspace, effect.environment, effect.ids[0]))
            if token := effect.claim_token:
                claims.require_held(row.record, token)
        else:
            if self.lease:
                require_unsettled(tx, self.lease)
            created = _create(tx, key.scope, [self.validated], self.actor)
            row = tx.get(key)
            if self.lease and row.record.operation.state == operation_pb2.STATE_QUEUED:
                tx.workers.add(self.lease.listing, tx.now)
                if tx.gatekeeper.blocker(row.record, tx.now):
                    tx.apply(row, lifecycle.Reserve(self.lease.worker, self.lease.length))
                else:
                    token = take(tx, row, self.lease, self.actor)
            if self.request_id and (created or token):
                effect = Effect(**self.scope._asdict(), ids=[key.id], claim_token=token)
                tx.idempotency.remember(_id_as_sent(self.request_id, [self.validated]), effect)
        checkpoint = tx.operations.checkpoint(row) if token else None
        return CreateResponse(operation=tx.view(row), claim_token=token, checkpoint=checkpoint)


@dataclass
class CreateRerun(Write[ActionResult]):
    """Creates an operation from the spec of a finished one, which a reader has rebuilt."""

    original: Key
    validated: ValidatedSpec
    from_checkpoint: bool
    actor: Actor
    request_id: RequestId | None
    # The spec's parent is the caller's choice, and not the original's.
    new_parent: bool = False

    def __post_init__(self) -> None:
        self.keys = [self.original, *_keys(self.original.scope, [self.validated])]
        self.wanted = [Creation(self.original.scope, self.validated.spec)]

    def run(self, tx: Transaction) -> ActionResult:
        repeated = tx.idempotency.recall(self.request_id) is not None
        original, key = tx.get(self.keys[0]), self.keys[1]
        operation = original.record.operation
        earlier = key._replace(id=operation.rerun_as)
        if repeated or (operation.rerun_as and tx.find(earlier)):
            return ActionResult(tx.view(tx.get(earlier)), changed=repeated)
        if not operation.done:
            raise WrongState(
                f"{operation.id} is {state_name(operation.state)}; only finished work can be rerun"
            )
        if original.record.HasField("awaited_original"):
            raise WrongState(
                f"{operation.id} is a rerun of {operation.rerun_of}, which is still winding down; "
                "rerun it once that has stopped"
            )
        above = key._replace(id=self.validated.spec.parent_id)
        parent = parents.get(tx, above, "id") if self.new_parent else parents.of_rerun(tx, original)
        created = _prepare(tx, key.scope, self.validated, parent, Counter())
        created.record.operation.rerun_of = operation.id
        if original.record.winding_down_token:
            created.record.awaited_original.SetInParent()
            created.record.awaited_original.takes_checkpoint = self.from_checkpoint
        if self.from_checkpoint:
            created.checkpoint = tx.operations.checkpoint(original)
            checkpoints.note(created.record, original.record.checkpoint_digest)
        row = _insert(tx, key, self.validated, created, self.actor)
        if (state := original.record.purged_rerun) and (group := original.group):
            tx.tallies.get(group).supersede_absent(state)
            tx.tallies.save(group)
        ancestors = original.record.ancestors
        if ancestors and ancestors == row.record.ancestors and not operation.rerun_as:
            tx.tallies.stand_in_for(original.record)
        tx.apply(original, lifecycle.Supersede(key.id), self.actor)
        tx.idempotency.remember(self.request_id)
        return ActionResult(tx.view(row), changed=True)


def _as_sent(content: bytes, validated_specs: Sequence[ValidatedSpec]) -> bytes:
    """Adds to a digest which prices were left out, since it has those as 0.

    An order that has left its price to the list is then no repeat of one that states 0.
    """
    terms = [one.price_terms for one in validated_specs]
    if not any(one.default_price for one in terms):
        return content
    return digest(content.hex(), *(f"{one.default_price} {one.default_estimate}" for one in terms))


def _id_as_sent(id: RequestId | None, validated_specs: Sequence[ValidatedSpec]) -> RequestId | None:
    return id and id._replace(content=_as_sent(id.content, validated_specs))


def _recall(
    tx: Transaction, id: RequestId | None, validated_specs: Sequence[ValidatedSpec]
) -> Effect | None:
    try:
        return tx.idempotency.recall(_id_as_sent(id, validated_specs))
    except RequestIdReused:
        # A request of format 0002 is stored with its defaults filled in.
        return tx.idempotency.recall(id)


def _keys(scope: Scope, validated_specs: Sequence[ValidatedSpec]) -> list[Key]:
    own = [Key(*scope, one.spec.id) for one in validated_specs]
    return own + _parent_keys(scope, validated_specs)


def _parent_keys(scope: Scope, validated_specs: Sequence[ValidatedSpec]) -> list[Key]:
    ids = [id for one in validated_specs if (id := one.spec.parent_id)]
    return [Key(*scope, id) for id in dict.fromkeys(ids)]


def _insert(
    tx: Transaction, key: Key, validated: ValidatedSpec, created: lifecycle.Transition, actor: Actor
) -> Row:
    if parent_id := created.record.operation.parent_id:
        parents.link(tx, key._replace(id=parent_id), created.record)
    return tx.insert(key, created, validated.spec.input.SerializeToString(), actor)


def _prepare(
    tx: Transaction,
    scope: Scope,
    validated: ValidatedSpec,
    parent: Record | None,
    sums: Counter[object],
) -> lifecycle.Transition:
    """Makes a new operation's record, or refuses."""
    place = operation_pb2.Scope(workspace=scope.workspace, environment=scope.environment)
    created = lifecycle.create(validated.spec, place, tx.now, validated.field)
    created.record.spec_digest, created.price_terms = validated.digest, validated.price_terms
    if parent:
        adopt(parent, created.record, validated.field)
    if validated.trace_context:
        created.record.trace_context.CopyFrom(validated.trace_context)
    for part in tx.parts:
        part.before_create(tx, created, validated.field, sums)
    price = created.record.operation.generation.spec.points_per_image
    if price != validated.spec.generation.points_per_image:
        created.record.spec_digest = _as_sent(validated.digest, [validated])
    return created


def _create(
    tx: Transaction, scope: Scope, validated_specs: Sequence[ValidatedSpec], actor: Actor
) -> bool:
    """Creates all of them or none. Returns False if all existed already."""
    new: dict[Key, tuple[ValidatedSpec, lifecycle.Transition]] = {}
    sums: Counter[object] = Counter()
    parents.load(tx, _parent_keys(scope, validated_specs))
    for validated in validated_specs:
        spec = validated.spec
        key = Key(*scope, spec.id)
        existing = new[key][1].record.spec_digest if key in new else tx.operations.spec_digest(key)
        if existing:
            if existing not in (validated.digest, _as_sent(validated.digest, [validated])):
                raise IdTaken(
                    f"{validated.field}.id: {spec.id} exists with another spec; choose another id",
                    field=f"{validated.field}.id",
                )
            continue
        parent = None
        if spec.parent_id:
            above = Key(*scope, spec.parent_id)
            earlier = new.get(above)
            parent = earlier[1].record if earlier else parents.get(tx, above, validated.field)
        new[key] = validated, _prepare(tx, scope, validated, parent, sums)
    for key, (validated, created) in new.items():
        _insert(tx, key, validated, created, actor)
    return bool(new)
