"""Resumable across a restore or a failover: lost cursors are refused, and no others."""

from tests.faults.checker.answers import key_of, scope_of


def resumable(evidence):
    lost = evidence.lost
    for call in evidence.calls["Watch"]:
        responses = [r for _, r in call.responses + call.doubtful if r.HasField("revision")]
        cursors = [call.request.after_revision, *(response.revision for response in responses)]
        # A snapshot has no cursor until it is synced, and may have been taken in a lost tail.
        if responses or call.request.HasField("after_revision") or not _spans_one(evidence, call):
            yield from _judge(call, scope_of(call.request), "revision", cursors, lost.revisions)
    revisions = {
        page.next_page_token: page.revision
        for call in evidence.calls["List"]
        for _, page in call.responses + call.doubtful
        if page.next_page_token
    }
    for call in evidence.calls["List"]:
        cursors = [revisions.get(call.request.page_token, 0)]
        yield from _judge(call, scope_of(call.request), "revision", cursors, lost.revisions)
    for call in evidence.calls["ReadOutput"]:
        key, responses = key_of(call.request), call.responses + call.doubtful
        cursors = [call.request.after_position, *(response.position for _, response in responses)]
        yield from _judge(call, key, "position", cursors, lost.positions.get(key, ()))


def _spans_one(evidence, call):
    return any(call.sent_at < it.at < call.ended_at for it in evidence.history.recoveries)


def _judge(call, key, unit, cursors, lost):
    """`cursors` has the one that the call began with, and then those that it was given."""
    where = f"{call.method} on server {call.server}"
    first = next((cursor for cursor in cursors if cursor in lost), None)
    if first and (cursors[-1] not in lost or (first == cursors[0] and call.responses)):
        yield key, f"{where} went on from {unit} {first}, which a recovery had lost"
    if call.reason == "LOG_REPLACED" and cursors[-1] not in lost:
        yield key, f"{where} got LOG_REPLACED at {unit} {cursors[-1]}, which was never lost"
