"""Create, BatchCreate and Rerun."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from runwatch._errors import IdTaken, WrongState
from runwatch.v1 import operation_pb2
from runwatch.v1.operation_pb2 import Operation
from runwatch.v1.worker_service_pb2 import (
    BatchCreateResponse,
    CreateResponse,
    OperationSpec,
    TraceContext,
)
from runwatch_server import lifecycle
from runwatch_server.common.formatting import state_name
from runwatch_server.common.record_pb2 import Effect
from runwatch_server.common.selection import AccountKey, Key, Scope, TallyKey
from runwatch_server.store.parts.gates import Gate
from runwatch_server.store.parts.idempotency import RequestId
from runwatch_server.store.transaction import Transaction
from runwatch_server.store.write_queue import Write
from runwatch_server.store.writes.claim import LeaseTerms, effect_on, recall, take


class ValidatedSpec(NamedTuple):
    # Its id is filled in.
    spec: OperationSpec
    digest: bytes
    # Its place in the request, for messages.
    field: str
    trace_context: TraceContext | None = None


class CreateMany(Write[BatchCreateResponse]):
    def __init__(
        self,
        scope: Scope,
        validated_specs: Sequence[ValidatedSpec],
        actor: str,
        request_id: RequestId | None,
    ) -> None:
        self.keys = [Key(*scope, validated.spec.id) for validated in validated_specs]
        self.accounts = _accounts(scope, *validated_specs)
        self.gates = [gate for one in validated_specs for gate in _gates(scope, one.spec)]
        self.request_ids = [request_id] if request_id else []
        self._scope, self._specs, self._actor, self._request_id = (
            scope,
            validated_specs,
            actor,
            request_id,
        )

    def run(self, tx: Transaction) -> BatchCreateResponse:
        effect = tx.idempotency.recall(self._request_id)
        if effect is None:
            created = _create(tx, self._scope, self._specs, self._actor)
            effect = Effect(ids=[key.id for key in self.keys], revision=tx.events.revision)
            if created:
                tx.idempotency.remember(self._request_id, effect)
        return BatchCreateResponse(ids=effect.ids, revision=effect.revision)


class CreateOne(Write[CreateResponse]):
    def __init__(
        self,
        scope: Scope,
        validated: ValidatedSpec,
        lease: LeaseTerms | None,
        actor: str,
        request_id: RequestId | None,
    ) -> None:
        self.keys = [Key(*scope, validated.spec.id)]
        self.gates, self.accounts = _gates(scope, validated.spec), _accounts(scope, validated)
        self.request_ids = [request_id] if request_id else []
        self._validated, self._lease, self._actor, self._request_id = (
            validated,
            lease,
            actor,
            request_id,
        )

    def run(self, tx: Transaction) -> CreateResponse:
        key, token = self.keys[0], ""
        if (effect := tx.idempotency.recall(self._request_id)) is not None:
            row, token = recall(tx, effect), effect.claim_token
        else:
            created = _create(tx, key.scope, [self._validated], self._actor)
            row = tx.get(key)
            if self._lease and row.record.operation.state == operation_pb2.STATE_QUEUED:
                if tx.limits.blocker(row.record, tx.now):
                    tx.apply(row, lifecycle.Reserve(self._lease.worker, self._lease.length))
                else:
                    token = take(tx, row, self._lease, self._actor)
            if created or token:
                tx.idempotency.remember(self._request_id, effect_on(key, token))
        checkpoint = tx.operations.checkpoint(row) if token else None
        return CreateResponse(operation=tx.view(row), claim_token=token, checkpoint=checkpoint)


class CreateRerun(Write[Operation]):
    """Creates an operation from the spec of a finished one, which a reader has rebuilt."""

    def __init__(
        self,
        original: Key,
        validated: ValidatedSpec,
        actor: str,
        request_id: RequestId | None,
        *,
        from_checkpoint: bool,
    ) -> None:
        self.keys = [original, Key(*original.scope, validated.spec.id)]
        self.gates = _gates(original.scope, validated.spec)
        self.request_ids = [request_id] if request_id else []
        self._validated, self._actor, self._request_id = validated, actor, request_id
        self._from_checkpoint = from_checkpoint

    def run(self, tx: Transaction) -> Operation:
        repeated = tx.idempotency.recall(self._request_id) is not None
        original, key = tx.get(self.keys[0]), self.keys[1]
        operation = original.record.operation
        earlier = key._replace(id=operation.rerun_as)
        if repeated or (operation.rerun_as and tx.find(earlier)):
            return tx.view(tx.get(earlier))
        if not operation.done:
            raise WrongState(
                f"{operation.id} is {state_name(operation.state)}; only finished work can be rerun"
            )
        if original.record.HasField("awaited_original"):
            raise WrongState(
                f"{operation.id} is a rerun of {operation.rerun_of}, which is still winding down; "
                "rerun it once that has stopped"
            )
        spec = self._validated.spec
        created = _prepare(tx, key.scope, self._validated, 0)
        created.record.operation.rerun_of = operation.id
        if original.record.winding_down_token:
            created.record.awaited_original.SetInParent()
            created.record.awaited_original.takes_checkpoint = self._from_checkpoint
        if self._from_checkpoint:
            created.checkpoint = tx.operations.checkpoint(original)
            created.record.checkpoint_digest = original.record.checkpoint_digest
        row = tx.insert(key, created, spec.input.SerializeToString(), self._actor)
        if operation.group_id and (state := original.record.purged_rerun):
            tx.tallies.get(original.group_key).supersede_absent(state)
        tx.apply(original, lifecycle.Supersede(key.id), self._actor)
        tx.idempotency.remember(self._request_id)
        return tx.view(row)


def _accounts(scope: Scope, *specs: ValidatedSpec) -> list[AccountKey]:
    return [AccountKey(*scope, spec.account) for spec, *_ in specs if spec.HasField("generation")]


def _gates(scope: Scope, spec: OperationSpec) -> list[Gate]:
    group = [Gate.of_group(TallyKey(spec.group_id, *scope))] if spec.group_id else []
    return group + Gate.of_locks(scope, spec.locks)


def _prepare(
    tx: Transaction, scope: Scope, validated: ValidatedSpec, quoted: int
) -> lifecycle.Transition:
    """Makes a new operation's record, or refuses. Its account owes `quoted` points already."""
    spec, field = validated.spec, validated.field
    control = spec.group_id and tx.tallies.get(TallyKey(spec.group_id, *scope)).control
    if control and control.closed:
        raise WrongState(
            f"the group {spec.group_id} is closed, and takes no more members",
            field=f"{field}.group_id",
        )
    account = AccountKey(*scope, spec.account)
    metered = spec.HasField("generation") and tx.balances.balance(account).metered
    place = operation_pb2.Scope(workspace=scope.workspace, environment=scope.environment)
    created = lifecycle.create(spec, place, tx.now, metered=metered, field=field)
    created.record.spec_digest = validated.digest
    if validated.trace_context:
        created.record.trace_context.CopyFrom(validated.trace_context)
    tx.balances.require(account, quoted + created.points, f"{field}.generation.points_per_image")
    return created


def _create(
    tx: Transaction, scope: Scope, validated_specs: Sequence[ValidatedSpec], actor: str
) -> bool:
    """Creates all of them or none. Returns False if all existed already."""
    new: dict[Key, tuple[ValidatedSpec, lifecycle.Transition]] = {}
    quotes: Counter[str] = Counter()
    for validated in validated_specs:
        spec = validated.spec
        key = Key(*scope, spec.id)
        if existing := tx.operations.spec_digest(key) or (key in new and new[key][0].digest):
            if existing != validated.digest:
                raise IdTaken(
                    f"{validated.field}.id: {spec.id} exists with another spec; choose another id",
                    field=f"{validated.field}.id",
                )
            continue
        created = _prepare(tx, scope, validated, quotes[spec.account])
        quotes[spec.account] += created.points
        new[key] = (validated, created)
    for key, (validated, created) in new.items():
        tx.insert(key, created, validated.spec.input.SerializeToString(), actor)
    return bool(new)
