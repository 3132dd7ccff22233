"""Resumable across a failover: the cursors of the lost tail are refused, and no others."""

from tests.faults.checker.answers import scope_of
from tests.faults.history import SKIPPED


def resumable(evidence):
    for call in evidence.calls["Watch"]:
        responses = [r for _, r in call.responses + call.doubtful if r.HasField("revision")]
        cursors = [call.request.after_revision, *(response.revision for response in responses)]
        lost = next((cursor for cursor in cursors if cursor in evidence.lost), None)
        went_on = lost and (
            cursors[-1] // SKIPPED > lost // SKIPPED or (lost == cursors[0] and call.responses)
        )
        yield from _judge(evidence, call, cursors[-1], went_on and lost)
    revisions = {
        page.next_page_token: page.revision
        for call in evidence.calls["List"]
        for _, page in call.responses + call.doubtful
        if page.next_page_token
    }
    for call in evidence.calls["List"]:
        cursor = revisions.get(call.request.page_token, 0)
        yield from _judge(evidence, call, cursor, call.ok and cursor in evidence.lost and cursor)


def _judge(evidence, call, last_cursor, went_on_from):
    scope, where = scope_of(call.request), f"{call.method} on server {call.server}"
    if went_on_from:
        yield scope, f"{where} went on from revision {went_on_from}, which a failover had lost"
    if call.reason == "LOG_REPLACED" and last_cursor not in evidence.lost:
        yield scope, f"{where} got LOG_REPLACED at revision {last_cursor}, which was never lost"
