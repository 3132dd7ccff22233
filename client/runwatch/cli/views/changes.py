"""Says what an event changed, by comparing its operation with that of the event before."""

import copy
from collections.abc import Iterator
from decimal import Decimal

from runwatch._frontend import formatting
from runwatch.shared.enums import DECISIONS, STATES
from runwatch.v1 import event_pb2
from runwatch.v1.event_pb2 import Event
from runwatch.v1.operation_pb2 import Operation

_RELEASED = "released: its worker has stopped"
_RAN_OUT = "its time to wind down ran out"


class ChangeDescriber:
    """Describes a stream of events. It forgets an operation once that has wound down."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, str], Operation] = {}
        self._late_spend: dict[tuple[str, str], str] = {}

    def describe(self, event: Event) -> str:
        operation, is_snapshot = event.operation, event.cause == event_pb2.CAUSE_SNAPSHOT
        key = (formatting.scope(operation), operation.id)
        before, late_before = self._known.pop(key, None), self._late_spend.pop(key, "")
        if event.purged:
            return "purged"
        if not operation.done or formatting.is_winding_down(operation):
            self._known[key] = copy.deepcopy(operation)
        if operation.late_spend_usd:
            self._late_spend[key] = operation.late_spend_usd
        if is_snapshot:
            return formatting.summary(operation)
        if event.cause == event_pb2.CAUSE_CREATE:
            origin = f" as a rerun of {operation.rerun_of}" if operation.rerun_of else ""
            origin += f" under {operation.parent_id}" if operation.parent_id else ""
            return formatting.join(f"created{origin}", formatting.summary(operation))
        if event.cause == event_pb2.CAUSE_RERUN:
            return f"rerun as {operation.rerun_as}"
        if event.cause in (event_pb2.CAUSE_REFUND, event_pb2.CAUSE_ADJUST):
            return _correction(event)
        if 0 < operation.ended_revision < event.revision:
            return _after_ending(event, before, late_before)
        if before and formatting.is_winding_down(before) and not operation.done:
            return _after_stall(event, before)
        told = _differences(before, operation) if before else [formatting.summary(operation)]
        return formatting.join(*told) or _otherwise(event, before)


def _correction(event: Event) -> str:
    """Gives the sum of the refunds or adjustments so far, since an event holds only that."""
    if event.cause == event_pb2.CAUSE_REFUND:
        refunded = event.operation.generation.settlement.refunded_later_points
        total = f"later refunds total {formatting.points(refunded)}"
    else:
        total = f"adjustments total {formatting.dollars(event.operation.adjustment_usd)}"
    return formatting.join(event.reason, total)


def _after_ending(event: Event, before: Operation | None, late_before: str) -> str:
    """`before` is known only if the work was winding down, and an earlier event was seen."""
    new, told = event.operation, []
    if event.cause == event_pb2.CAUSE_TIMER:
        return formatting.winding_down(new) or _RAN_OUT
    if new.late_spend_usd != late_before:
        told.append(f"late spend totals {formatting.dollars(new.late_spend_usd)}")
    stopping = formatting.is_winding_down(new)
    if before:
        told += [*_new_links(before, new), "" if stopping else _RELEASED]
        return formatting.join(*told) or "checkpoint saved"
    if stopping or told:
        return formatting.join(formatting.winding_down(new), *told)
    return "an image's link renewed" if new.generation.images else _RELEASED


def _after_stall(event: Event, before: Operation) -> str:
    """The work is queued for a retry, and its stalled attempt was winding down."""
    new = event.operation
    told = list(_new_links(before, new))
    if (spent := _spend(new) - _spend(before)) > 0:
        told.append(f"spent {formatting.dollars(spent)}")
    if not formatting.is_winding_down(new):
        told.append(_RAN_OUT if event.cause == event_pb2.CAUSE_TIMER else _RELEASED)
    elif (new.attempt, new.next_attempt_at) != (before.attempt, before.next_attempt_at):
        return formatting.join(*_differences(before, new))
    return formatting.join(*told) or _otherwise(event, before)


def _new_links(old: Operation, new: Operation) -> Iterator[str]:
    yield from (f"artifact {link.name}" for link in new.artifacts if link not in old.artifacts)
    for earlier, image in zip(old.generation.images, new.generation.images, strict=False):
        if (image.url, image.link_expires_at) != (earlier.url, earlier.link_expires_at):
            yield f"link of image {image.index} renewed"


def _differences(old: Operation, new: Operation) -> Iterator[str]:
    if new.done:
        yield formatting.tree_cost(new)
    yield formatting.winding_down(new)
    if new.holder.worker and not old.holder.worker:
        yield f"claimed by {new.holder.worker}"
    for earlier, approval in zip(old.run.approvals, new.run.approvals, strict=False):
        if approval.decision != earlier.decision:
            who = formatting.person(approval.decided_by, approval.on_behalf_of)
            yield f"{approval.key} {DECISIONS.word(approval.decision)}{f' by {who}' if who else ''}"
    if new.done or formatting.reason(new) != formatting.reason(old):
        yield formatting.reason(new)
    if formatting.progress(new) != formatting.progress(old):
        yield formatting.progress(new)
    if new.done or formatting.refund(new) != formatting.refund(old):
        yield formatting.refund(new)
    if new.next_attempt_at != old.next_attempt_at and new.HasField("next_attempt_at"):
        yield f"due at {formatting.local_time(new.next_attempt_at)}"
    yield from _new_links(old, new)
    yield from _machine_changes(old, new)
    if (spent := _spend(new) - _spend(old)) > 0:
        yield f"spent {formatting.dollars(spent)}"
    if old.holder.worker and not new.holder.worker and new.state == old.state:
        yield f"no longer held by {old.holder.worker}"


def _machine_changes(old: Operation, new: Operation) -> Iterator[str]:
    for position, machine in enumerate(new.job.machines):
        name, is_new = f"machine {machine.name}".strip(), position >= len(old.job.machines)
        if is_new:
            yield f"{name} up at {formatting.dollars(machine.cost_per_hour)} an hour"
        if machine.HasField("down_at") and (is_new or old.job.machines[position] != machine):
            yield f"{name} down"


def _otherwise(event: Event, before: Operation | None) -> str:
    if event.previous_state != event.operation.state:
        return f"was {STATES.word(event.previous_state)}"
    if event.cause != event_pb2.CAUSE_REPORT or before is None:
        return f"still {formatting.state(event.operation)}"
    # A checkpoint is the one thing that a report changes and an operation does not show.
    return "checkpoint saved"


def _spend(operation: Operation) -> Decimal:
    """Returns the part of the cost that is not machine time.

    Machine time cannot be worked out from timestamps, between which the clock may have been
    stepped. An event from before `spend_usd` has only its cost, which serves if it has no machine.
    """
    if operation.spend_usd or operation.job.machines:
        return Decimal(sum(map(Decimal, operation.spend_usd.values())))
    return Decimal(operation.cost_usd or 0)
