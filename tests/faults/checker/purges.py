"""What a purge has erased is never shown again, and only tombstones of what was purged are."""

from runwatch.v1.event_pb2 import Event
from tests.faults.checker.answers import key_of
from tests.faults.checker.evidence import reaches

_IDENTITY = ("id", "scope", "kind", "state", "done", "revision", "ended_revision")
_AMOUNTS = ("cost_usd", "adjustment_usd", "late_spend_usd")


def can_judge_tombstones(filter):
    """Whether a tombstone still has all that a filter asks about."""
    by_tree = filter.parent_id or filter.root_id or filter.roots_only
    return not (filter.names or filter.group_id or filter.tags or filter.account or by_tree)


def durable(evidence):
    for call, _, key, _, operation in evidence.sightings:
        if operation is not None and evidence.erased.operations.surely(key, call.sent_at):
            yield key, f"{call.method} on server {call.server} showed it after it was purged"
    for call in evidence.calls["ReadOutput"]:
        if call.responses and evidence.erased.operations.surely(
            key := key_of(call.request), call.sent_at
        ):
            yield key, f"ReadOutput on server {call.server} found it after it was purged"


def gapless(evidence):
    for call, at, event in _tombstones(evidence):
        key, change = key_of(event.operation), evidence.log.get(event.revision)
        where = f"{call.method} on server {call.server}"
        if not evidence.erased.operations.maybe(key, at):
            yield key, f"{where} sent a tombstone of it, and nobody had purged it"
        elif change and event != _tombstone(change.event, _may_see_amounts(call)):
            yield key, f"{where} sent a wrong tombstone of revision {event.revision}"


def isolated(evidence):
    for call, _, event in _tombstones(evidence):
        key = key_of(operation := event.operation)
        has_amounts = operation.cost_usd or operation.HasField("generation")
        if not reaches(call, key) or (has_amounts and not _may_see_amounts(call)):
            yield key, f"{call.method} told of its amounts, though it may be another customer's"


def _may_see_amounts(call):
    return call.method != "Watch" or can_judge_tombstones(call.request.filter)


def _tombstones(evidence):
    for call in evidence.calls["Watch"] + evidence.calls["ListEvents"]:
        for at, response in call.responses:
            yield from ((call, at, event) for event in response.events if event.purged)


def _tombstone(event, with_amounts):
    operation = event.operation
    kept = {name: getattr(operation, name) for name in _IDENTITY + _AMOUNTS * with_amounts}
    if with_amounts and operation.HasField("generation"):
        kept["generation"] = {"settlement": operation.generation.settlement}
    same = {name: getattr(event, name) for name in ("revision", "cause", "previous_state")}
    return Event(operation=kept, purged=True, **same)
