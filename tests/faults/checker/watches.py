"""Gapless and Resumable: each stream, against the part of the log that it asked for."""

import math
from bisect import bisect_right

from runwatch.v1.event_pb2 import CAUSE_SNAPSHOT
from runwatch.v1.operation_pb2 import Filter
from tests.faults.checker.answers import FINAL_STATES, key_of, scope_of
from tests.faults.checker.evidence import describes, reaches


def gapless(evidence):
    for call in evidence.calls["Watch"]:
        yield from _snapshot_is_whole(evidence, call)
        yield from _ending_is_named(evidence, call)
        for at_seam, key, problem in _differences(evidence, call):
            if not at_seam:
                yield key, problem


def resumable(evidence):
    """The watchers resume only from what a server gave them."""
    log_ids = set()
    for call in evidence.calls["Watch"]:
        request = call.request
        log_ids.update(response.log_id for _, response in call.responses)
        for at_seam, key, problem in _differences(evidence, call):
            if at_seam:
                yield key, f"resumed after {request.after_revision}, {problem}"
        early = (r.HasField("revision") and not r.synced for _, r in call.responses)
        if not request.HasField("after_revision") and any(early):
            yield scope_of(request), "a snapshot gave a revision to resume from before `synced`"
        resumed = request.HasField("after_revision") and not call.responses
        if resumed and call.refused and not _is_excused(evidence, call, request.after_revision):
            problem = f"server {call.server} refused to resume after {request.after_revision}"
            yield scope_of(request), f"{problem}: {call.reason}"
    if len(log_ids) > 1:
        yield ("*", "*"), f"one log went by {len(log_ids)} ids"


def _differences(evidence, call):
    """The first place where a stream leaves the log, and whether that is where it resumed."""
    request, watch = call.request, f"a watch on server {call.server}"
    wanted = _matching(evidence, call)
    at_seam = request.HasField("after_revision")
    cursor = request.after_revision if at_seam else None
    for _, response in call.responses:
        live = _live_events(evidence, call, response)
        if not response.HasField("revision") and not live:
            continue
        reached = response.revision if response.HasField("revision") else live[-1].revision
        if cursor is None:
            cursor = live[0].revision - 1 if live else reached
        due = iter(wanted[bisect_right(wanted, cursor) : bisect_right(wanted, reached)])
        for event in live:
            revision = next(due, None)
            if revision is not None and revision < event.revision:
                yield at_seam, evidence.log[revision].key, f"{watch} skipped revision {revision}"
                return
            if revision != event.revision or not (
                event.purged or event == evidence.log[revision].event
            ):
                problem = f"sent revision {event.revision} twice, out of order, altered or unasked"
                yield at_seam, key_of(event.operation), f"{watch} {problem}"
                return
            at_seam = False
        if (revision := next(due, None)) is not None:
            problem = f"said it had reached {reached} without sending {revision}"
            yield at_seam, evidence.log[revision].key, f"{watch} {problem}"
            return
        if reached < cursor:
            yield at_seam, scope_of(request), f"{watch} went back to {reached}"
            return
        cursor = reached


def _live_events(evidence, call, response):
    """Leaves out other work's tombstones, which a filter may let in since it cannot judge them."""
    request = call.request

    def might_match(event):
        change = evidence.log.get(event.revision)
        return (
            change is not None
            and not describes(request.filter, change.operation)
            and describes(
                Filter(ids=request.filter.ids, kinds=request.filter.kinds), event.operation
            )
            and _concerns(request, change)
        )

    live = (event for event in response.events if event.cause != CAUSE_SNAPSHOT)
    return [event for event in live if not (event.purged and might_match(event))]


def _snapshot_is_whole(evidence, call):
    request, watch = call.request, f"a snapshot on server {call.server}"
    completed = next(((at, r) for at, r in call.responses if r.synced), None)
    if request.HasField("after_revision") or completed is None:
        return
    at, synced_at = completed[0], completed[1].revision
    live = (event for _, r in call.responses for event in _live_events(evidence, call, r))
    as_of = min(synced_at, next((event.revision - 1 for event in live), math.inf))
    sent = set()
    for event in (event for _, r in call.responses for event in r.events):
        if event.cause == CAUSE_SNAPSHOT:
            key = key_of(event.operation)
            change = evidence.as_of(key, as_of)
            oldest, latest = change.revision if change else math.inf, as_of
            if request.endings_only and change:
                # It sends no later event, so a refund or the like during the call may show or not.
                ended = change.operation.ended_revision
                oldest, latest = max(ended, evidence.known(key, call.sent_at)), math.inf
            if key in sent or not oldest <= event.revision <= latest:
                yield key, f"{watch} as of {as_of} has it twice, or at the wrong revision"
            elif not _in_snapshot(request, change.operation):
                yield key, f"{watch} holds it unasked"
            sent.add(key)
    for key, story in evidence.stories.items():
        if key in sent or story[0].revision > as_of or not reaches(call, key):
            continue
        change = evidence.as_of(key, as_of)
        if not _in_snapshot(request, change.operation) or evidence.may_be_deleted(key, at):
            continue
        # One that changed while the pages were read arrives as an event, before `synced`.
        following = next((later for later in story if later.revision > as_of), None)
        if (
            request.endings_only
            or following is None
            or following.at - evidence.drift > at
            or following.revision > synced_at
        ):
            yield key, f"{watch} as of revision {as_of} lacks it"


def _ending_is_named(evidence, call):
    request, watch = call.request, f"a watch on server {call.server}"
    key = (*scope_of(request), *request.filter.ids[:1])
    cursors = [r.revision for _, r in call.responses if r.HasField("revision")]
    if request.until_done:
        last = _last_awaited(evidence, call)
        if call.ok and not call.doubtful and cursors[-1:] < last:
            yield key, f"{watch} ended before revision {last[0]}"
        elif not call.ok and call.sent_at > evidence.history.calm_at:
            yield key, f"{watch} never told of the ending, with no fault to excuse it"
    elif call.ok:
        yield key, f"{watch} ended without a reason"
    elif call.refused and cursors and not _is_excused(evidence, call, cursors[-1]):
        yield key, f"{watch} ended at revision {cursors[-1]} with an untrue {call.reason}"


def _last_awaited(evidence, call):
    """In a list, the last matching revision that found or left its operation unfinished."""
    changes = (evidence.log[revision] for revision in _matching(evidence, call))
    return [it.revision for it in changes if it.before is None or not it.before.done][-1:]


def _is_excused(evidence, call, cursor):
    """Whether its cursor was past retention. The checks of recoveries judge LOG_REPLACED."""
    following = evidence.following(cursor)
    return call.reason == "LOG_REPLACED" or (
        call.reason == "REVISION_COMPACTED"
        and following is not None
        and following.at + evidence.history.keep_events < call.ended_at + evidence.drift
    )


def _matching(evidence, call):
    request = call.request
    asked = (call.token, scope_of(request), str(request.filter), request.endings_only)
    if asked not in evidence.memo:
        evidence.memo[asked] = sorted(
            change.revision
            for key, story in evidence.stories.items()
            if reaches(call, key) and describes(request.filter, story[0].operation)
            for change in story
            if _concerns(request, change)
        )
    return evidence.memo[asked]


def _allows(filter, state):
    return (not filter.states or state in filter.states) and (
        not filter.HasField("done") or filter.done == (state in FINAL_STATES)
    )


def _concerns(request, change):
    before, after = change.before, change.operation
    if request.endings_only and (not after.done or (before is not None and before.done)):
        return False
    return any(_allows(request.filter, it.state) for it in (before, after) if it is not None)


def _in_snapshot(request, operation):
    filter = request.filter
    if request.endings_only:
        wanted = operation.done
    else:
        names_work = filter.ids or filter.group_id or filter.parent_id or filter.root_id
        wanted = not operation.done or names_work or filter.states or filter.done
    return wanted and _allows(filter, operation.state) and describes(filter, operation)
