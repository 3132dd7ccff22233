"""Validates specs and leases. Defaults are filled in, so that equal specs have equal digests."""

from collections.abc import Mapping

from runwatch.shared.errors import invalid, too_much
from runwatch.v1.generation_pb2 import GenerationSpec
from runwatch.v1.operation_pb2 import Policy
from runwatch.v1.run_pb2 import ApprovalRequest
from runwatch.v1.status_service_pb2 import CancelGroupRequest, CancelRequest
from runwatch.v1.worker_service_pb2 import Lease, OperationSpec, TraceContext
from runwatch_server import lifecycle
from runwatch_server.common import bounds
from runwatch_server.common.access import Actor, require_id
from runwatch_server.common.formatting import quoted
from runwatch_server.common.times import SECOND
from runwatch_server.kernel.writes.claim import LeaseTerms
from runwatch_server.lifecycle import pricing
from runwatch_server.rpc.validation import fields

_DEFAULT_LEASE = 30 * SECOND
_TRACE_VALUE_BYTES = 512


def trace_context(given: TraceContext) -> TraceContext | None:
    """Returns the part that is kept, since a trace is no reason to refuse work."""
    if not 0 < len(given.traceparent.encode()) <= _TRACE_VALUE_BYTES:
        return None
    fits = len(given.tracestate.encode()) <= _TRACE_VALUE_BYTES
    return TraceContext(traceparent=given.traceparent, tracestate=given.tracestate if fits else "")


def check_spec(spec: OperationSpec, field: str) -> lifecycle.PriceTerms:
    """Returns which amounts it has filled in, since the price list may replace those."""
    if spec.id:
        require_id(spec.id, f"{field}.id")
    if spec.group_id:
        require_id(spec.group_id, f"{field}.group_id")
    if spec.parent_id:
        require_id(spec.parent_id, f"{field}.parent_id")
    fields.label(spec.name, f"{field}.name")
    fields.label(spec.account, f"{field}.account")
    check_tags(spec.tags, f"{field}.tags")
    if spec.HasField("input"):
        fields.payload(spec.input, f"{field}.input")
    if abs(spec.priority) > bounds.PRIORITY:
        problem = f"is {spec.priority}; use {-bounds.PRIORITY} to {bounds.PRIORITY}"
        raise too_much(f"{field}.priority", problem)
    if spec.locks:
        spec.locks[:] = sorted(set(fields.labels(spec.locks, f"{field}.locks", bounds.LOCKS)))
    _check_policy(spec.policy, f"{field}.policy")
    if spec.HasField("generation"):
        return _check_generation(spec.generation, f"{field}.generation")
    if not spec.HasField("job"):
        spec.run.SetInParent()
        if spec.run.HasField("approval"):
            check_approval(spec.run.approval, f"{field}.run.approval")
    return lifecycle.PriceTerms()


def check_tags(tags: Mapping[str, str], field: str) -> None:
    fields.count(tags, bounds.TAGS, field)
    for key, value in tags.items():
        entry = f"{field}[{quoted(key)}]"
        if not key:
            raise invalid(entry, "has an empty key")
        fields.label(key, entry, part="has a key that ")
        fields.label(value, entry)


def check_approval(request: ApprovalRequest, field: str) -> None:
    fields.label(request.key, f"{field}.key", required=True)
    if request.HasField("timeout"):
        fields.length(request.timeout, f"{field}.timeout")


def check_lease(lease: Lease) -> LeaseTerms:
    field, length = "lease.duration", _DEFAULT_LEASE
    if lease.HasField("duration"):
        length = fields.length(lease.duration, field, may_be_zero=True)
    if not bounds.SHORTEST_LEASE <= length <= bounds.LONGEST_LEASE:
        raise too_much(field, f"is {lease.duration.ToJsonString()}; use 1s to 3600s")
    return LeaseTerms(fields.label(lease.worker, "lease.worker"), length, lease.confirm)


def _check_policy(policy: Policy, field: str) -> None:
    attempts = fields.number(policy.max_attempts, f"{field}.max_attempts", bounds.ATTEMPTS)
    policy.max_attempts = attempts or 1
    if policy.HasField("retry_delay"):
        fields.length(policy.retry_delay, f"{field}.retry_delay", may_be_zero=True)
    else:
        policy.retry_delay.seconds = 1
    if policy.HasField("cancel_grace"):
        fields.length(policy.cancel_grace, f"{field}.cancel_grace", may_be_zero=True)
    else:
        policy.cancel_grace.seconds = 30
    for name in ("max_runtime", "capacity_wait", "timeout", "stall_timeout"):
        if policy.HasField(name):
            fields.length(getattr(policy, name), f"{field}.{name}")
    if policy.budget_usd:
        policy.budget_usd = fields.dollars(policy.budget_usd, f"{field}.budget_usd")


def _check_generation(spec: GenerationSpec, field: str) -> lifecycle.PriceTerms:
    terms = lifecycle.PriceTerms(not spec.points_per_image, not spec.estimated_max_points)
    spec.image_count = fields.number(spec.image_count, f"{field}.image_count", bounds.IMAGES) or 1
    if spec.isolate and spec.image_count != 1:
        raise invalid(f"{field}.image_count", "must be 1 in an isolate task")
    price_field = f"{field}.points_per_image"
    spec.points_per_image = fields.points(spec.points_per_image or "0", price_field)
    quote = pricing.quote(spec, price_field)
    estimate = spec.estimated_max_points or quote
    spec.estimated_max_points = fields.points(estimate, f"{field}.estimated_max_points")
    fields.parameters(spec.parameters, f"{field}.parameters")
    fields.number(spec.output_contract.width, f"{field}.output_contract.width")
    fields.number(spec.output_contract.height, f"{field}.output_contract.height")
    return terms


def check_cancel(request: CancelRequest | CancelGroupRequest, actor: Actor) -> lifecycle.Cancel:
    return lifecycle.Cancel(fields.cut(request.reason), with_person(actor, request.on_behalf_of))


def with_person(actor: Actor, named: str) -> Actor:
    """A person whom a proxy has signed in cannot put another's name to a change."""
    fields.label(named, "on_behalf_of")
    return actor._replace(on_behalf_of=actor.on_behalf_of or named)
