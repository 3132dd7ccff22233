"""Durable, Fresh and Final: what callers were told, against what the log holds."""

import itertools

from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.event_pb2 import CAUSE_RERUN
from tests.faults.checker.answers import (
    FINAL_STATES,
    is_of_deleted_work,
    is_stopping,
    key_of,
    scope_of,
    state_word,
)
from tests.faults.history import SECOND, SMALLEST_STEP

_OUTCOME = ("done", "state", "result", "failure", "cost_usd", "ended_revision", "attempts")
_OUTCOME += ("created_at", "started_at", "ended_at", "state_changed_at", "job")
_SPEC = ("kind", "name", "group_id", "tags", "policy", "priority", "locks", "account")
_MEMBERSHIPS = ("group_id", "parent_id", "root_id")


def durable(evidence):
    yield from _log_is_whole(evidence)
    yield from _answers_match_effects(evidence)
    yield from _steering_took_effect(evidence)
    yield from _reruns_are_whole(evidence)
    yield from _groups_count_every_member(evidence)
    for call, _, key, revision, operation in evidence.sightings:
        change = evidence.log.get(revision)
        if change is None or change.key != key:
            yield key, f"{call.method} showed it at revision {revision}, which the log lacks"
        elif operation is not None and not _same(evidence, operation, change.operation):
            yield key, f"{call.method} showed another revision {revision} than the log holds"
    yield from _lists_are_whole(evidence, after_restart=True)


def fresh(evidence):
    for call, _, key, revision, _ in evidence.sightings:
        if call.method not in ("Watch", "ListEvents"):
            yield from _not_behind(call, key, revision, evidence.known(key, call.sent_at))
    for call in evidence.answered("ListEvents"):
        if (events := call.response.events) and not call.response.next_page_token:
            key = key_of(call.request)
            yield from _not_behind(
                call, key, events[-1].revision, evidence.known(key, call.sent_at)
            )
    first_pages = [call for call in evidence.answered("List") if not call.request.page_token]
    for call in first_pages + evidence.calls["Watch"]:
        heads = (r.revision for _, r in call.responses if call.method == "List" or r.synced)
        for head in itertools.islice(heads, 1):
            known = evidence.known_head(call.sent_at)
            yield from _not_behind(call, scope_of(call.request), head, known)
    for call in evidence.history.calls:
        for key in ((*scope_of(call.request), id) for id in _missing_ids(call)):
            existed = evidence.known(key, call.sent_at)
            if existed and not evidence.may_be_deleted(key, call.ended_at):
                yield key, f"{call.method} on server {call.server} did not find it"
    yield from _lists_are_whole(evidence, after_restart=False)


def final(evidence):
    endings = {}
    for key, story in evidence.stories.items():
        for change in story:
            operation = change.operation
            if operation.done != (operation.state in FINAL_STATES):
                yield key, f"at revision {change.revision}, `done` contradicts its state"
            if operation.done and key not in endings:
                endings[key] = change
                if operation.ended_revision != change.revision:
                    yield key, f"it ended at {change.revision}, not at its `ended_revision`"
            elif key in endings:
                yield from _unchanged(endings[key], operation, f"revision {change.revision}")
    for call, _, key, revision, operation in evidence.sightings:
        if operation is not None and key in endings and revision >= endings[key].revision:
            yield from _unchanged(endings[key], operation, f"an answer to {call.method}")


def _missing_ids(call):
    if call.method == "BatchGet" and call.ok:
        found = {operation.id for operation in call.response.operations}
        return set(call.request.ids) - found - set(call.response.unread_ids)
    is_missing = call.reason == "NOT_FOUND" or is_of_deleted_work(call)
    return [call.request.id] if is_missing and hasattr(call.request, "id") else []


def _unchanged(ending, operation, where):
    if operation == ending.operation:
        return
    for name in _OUTCOME:
        if getattr(operation, name) != getattr(ending.operation, name):
            yield ending.key, f"it ended at revision {ending.revision}; {where} has another {name}"


def _not_behind(call, key, revision, known):
    if revision < known:
        problem = f"gave revision {revision}, though {known} was answered before it began"
        yield key, f"{call.method} on server {call.server} {problem}"


def _log_is_whole(evidence):
    """Revisions are consecutive, but for a jump at each recovery, past all that it lost."""
    previous, previous_at, drift = 0, 0, evidence.drift
    for event in evidence.history.log:
        change = evidence.log[event.revision]
        near = [it for it in evidence.history.recoveries if previous_at - drift < it.at]
        near = [it for it in near if it.at < change.at + drift]
        due = [it for it in near if previous_at + drift < it.at < change.at - drift]
        highest = max([previous, *(it.old.log[-1].revision for it in due if it.old)])
        if event.revision <= highest + bool(due) or (event.revision > previous + 1 and not near):
            yield change.key, f"the log goes from revision {previous} to {event.revision}"
        if event.previous_state != (change.before.state if change.before else 0):
            yield change.key, f"revision {event.revision} does not build on the one before it"
        previous, previous_at = event.revision, change.at


def _answers_match_effects(evidence):
    for stamped, writes in evidence.writes.items():
        answered = next((write for write in writes if write.ok), None)
        if answered and stamped not in evidence.effects:
            yield answered.key, f"{answered.call.method} {stamped[1]} was answered, and is lost"
    for stamped, (change, *_) in evidence.effects.items():
        if not any(write.may_have_effect for write in evidence.writes.get(stamped, [])):
            yield change.key, f"revision {change.revision} was refused, or never asked for"


def _steering_took_effect(evidence):
    for call in evidence.answered("Cancel"):
        if not is_stopping(call.response.operation):
            yield key_of(call.request), "Cancel was answered, and had no effect"
    for call in evidence.answered("Decide"):
        decisions = {(a.key, a.decision) for a in call.response.operation.run.approvals}
        if (call.request.key, call.request.decision) not in decisions:
            yield key_of(call.request), "Decide was answered, and had no effect"
    for call in evidence.answered("CancelGroup"):
        for key in evidence.members(call, call.request.group_id):
            by_then = evidence.as_of(key, evidence.span(call, call.ended_at)[1])
            if evidence.known(key, call.sent_at) and not (
                by_then and is_stopping(by_then.operation)
            ):
                yield key, "CancelGroup was answered, and passed it over"


def _reruns_are_whole(evidence):
    for key, (created, *_) in evidence.stories.items():
        if not (rerun := created.operation).rerun_of:
            continue
        linked = evidence.log.get(created.revision + 1)
        link = linked and (linked.event.cause, linked.operation.id, linked.operation.rerun_as)
        if link != (CAUSE_RERUN, rerun.rerun_of, rerun.id):
            yield key, f"{rerun.rerun_of} does not point to it as its rerun"
        elif any(getattr(rerun, name) != getattr(linked.operation, name) for name in _SPEC):
            yield key, f"it has another spec than {rerun.rerun_of}, of which it is the rerun"


def _groups_count_every_member(evidence):
    """Those that retention or a purge has deleted count too."""
    for call in evidence.reads_of_groups():
        keys, group = evidence.members(call, call.request.group_id), call.response.group
        fewest, most = (
            [change.operation for key in keys if (change := evidence.as_of(key, revision))]
            for revision in evidence.span(call, call.ended_at)
        )
        key, where = (*scope_of(call.request), group.group_id), f"GetGroup on server {call.server}"
        ended = sum(group.counts.get(state_word(state), 0) for state in FINAL_STATES)
        if not len(fewest) <= group.total <= len(most):
            yield key, f"{where} counted {group.total} members, and not {len(most)}"
        if not sum(it.done for it in fewest) <= ended <= sum(it.done for it in most):
            yield key, f"{where} counted {ended} finished members, which is untrue"
        if sum(group.deleted.values()) > sum(
            evidence.may_be_deleted(it, call.ended_at) for it in keys
        ):
            yield key, f"{where} counted members as deleted that are still kept"


def _lists_are_whole(evidence, *, after_restart):
    """Judges the lists of a whole scope, group or tree, whose members cannot leave them."""
    pages = {call.request.page_token: call for call in evidence.answered("List")}
    for first in evidence.answered("List"):
        request = first.request
        lasting = {name: getattr(request.filter, name) for name in _MEMBERSHIPS}
        if (
            request.page_token
            or request.filter != pb.Filter(**lasting)
            or (first.sent_at > evidence.history.restarted_at) != after_restart
        ):
            continue
        listed, page = {}, first
        while page:
            listed |= {key_of(found): found.revision for found in page.response.operations}
            last, token = page, page.response.next_page_token
            page = token and pages.get(token)
        if token:
            continue
        for key in evidence.matching(first, request.filter):
            change = evidence.as_of(key, first.response.revision)
            if change is None or listed.get(key, 0) >= change.revision:
                continue
            if key in listed or not evidence.may_be_deleted(key, last.ended_at):
                yield key, f"List on server {first.server} lacks its revision {change.revision}"


def _same(evidence, shown, logged):
    if shown == logged:
        return True
    # A missing worker is no limit, and leaves the queue's reason as it was logged.
    blocked = any(it.HasField("blocker") and not it.blocker.no_worker for it in (shown, logged))
    shown, logged = _lasting(shown, blocked), _lasting(logged, blocked)
    # A time that is still to come moves with the wall clock.
    for one, other in zip(_times_ahead(shown), _times_ahead(logged), strict=False):
        is_stepped = abs(one.seconds - other.seconds) * SECOND > SMALLEST_STEP // 2
        if is_stepped and abs(evidence.clock.read(one) - evidence.clock.read(other)) < SECOND:
            one.CopyFrom(other)
    return shown == logged


def _times_ahead(operation):
    if not operation.done:
        yield operation.next_attempt_at
        yield from (approval.expires_at for approval in operation.run.approvals[-1:])


def _lasting(shown, blocked):
    """Without what changes between events, or what only some reads fill in."""
    operation = pb.Operation()
    operation.CopyFrom(shown)
    changing = ["input", "reserved_by", "blocker", "tree", "last_active_at"]
    changing += ["has_checkpoint"] * bool(shown.rerun_of)
    for name in [*changing, *["queue_reason"] * blocked]:
        operation.ClearField(name)
    if operation.HasField("holder"):
        operation.holder.ClearField("last_heard_at")
        operation.holder.ClearField("expires_at")
    if operation.HasField("winding_down_until"):
        # An outage puts it off, and it moves with the wall clock.
        operation.winding_down_until.Clear()
    if operation.HasField("generation"):
        operation.generation.ClearField("credits_remaining")
    if (machines := operation.job.machines) and not machines[-1].HasField("down_at"):
        operation.ClearField("cost_usd")
        operation.attempts[-1].ClearField("cost_usd")
        machines[-1].ClearField("clock_step")
    if (attempts := operation.attempts) and not attempts[-1].HasField("ended_at"):
        attempts[-1].ClearField("clock_step")
    return operation
