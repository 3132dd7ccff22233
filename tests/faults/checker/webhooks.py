"""Webhooks under the guarantees: what their receiver was sent, against the log."""

import json
import math

from google.protobuf.json_format import ParseDict

from runwatch.v1.event_pb2 import Event
from runwatch.v1.operation_pb2 import STATE_AWAITING_APPROVAL
from tests.faults.checker import budgets
from tests.faults.checker.answers import key_of, scope_of
from tests.faults.checker.evidence import describes, reaches, shared

_WARNING = "group.budget_warning"


def durable(evidence):
    """The webhooks are older than all work, and the harness has waited for their deliveries."""
    if not evidence.history.settled_at:
        return
    accepted = {subject for post, subject, _ in _deliveries(evidence) if post.accepted}
    for (webhook_id, type, about), key in _owed(evidence).items():
        if (webhook_id, type, about) not in accepted:
            # A purge erases an operation's deliveries, but not its group's.
            if type != _WARNING and evidence.erased.operations.maybe(key, math.inf):
                continue
            yield key, f"the webhook {webhook_id} never got {type} for {about}"


def gapless(evidence):
    for post, subject, event in _deliveries(evidence):
        key = _key(evidence, post, event)
        if not post.signed:
            yield key, f"the delivery {post.id} has a wrong signature"
        if event is None or event.revision in evidence.lost.revisions:
            continue
        if subject not in _owed(evidence) or event != evidence.log[event.revision].event:
            yield key, f"the delivery {post.id} of revision {event.revision} is altered or unasked"


def once(evidence):
    bodies, ids = {}, {}
    for post, subject, event in _deliveries(evidence):
        if bodies.setdefault(post.id, post.body) != post.body:
            yield _key(evidence, post, event), f"the webhook-id {post.id} came with two bodies"
        if event is not None and ids.setdefault(subject, post.id) != post.id:
            yield key_of(event.operation), f"revision {event.revision} came under two webhook-ids"


def isolated(evidence):
    for post, _, event in _deliveries(evidence):
        if event is not None and not reaches(
            _made(evidence)[post.webhook_id], key_of(event.operation)
        ):
            yield key_of(event.operation), f"it was posted to the webhook {post.webhook_id}"


def _key(evidence, post, event):
    made = _made(evidence)[post.webhook_id]
    return scope_of(made.request) if event is None else key_of(event.operation)


@shared
def _made(evidence):
    return {call.response.webhook.id: call for call in evidence.answered("CreateWebhook")}


@shared
def _deliveries(evidence):
    """Each post, with what it is about, and its event unless it is a group's warning."""
    found = []
    for post in evidence.history.posts:
        body = json.loads(post.body)
        data, event = body["data"], None
        if body["type"] == _WARNING:
            about = data["groupId"] if "budgetReachedAt" in data else None
        else:
            about = (event := ParseDict(data, Event())).revision
        found.append((post, (post.webhook_id, body["type"], about), event))
    return found


@shared
def _owed(evidence):
    """For each webhook, type, and revision or group, the key of an operation that it concerns."""
    owed = {}
    for webhook_id, call in _made(evidence).items():
        filter, types = call.request.filter, set(call.request.types or ["operation.ended"])
        for change in (change for change in evidence.log.values() if reaches(call, change.key)):
            operation = change.operation
            stopping = budgets.stopping_groups(evidence, change)
            # Of several groups that may have stopped it, none is certain.
            if _WARNING in types and len(stopping) == 1:
                owed[webhook_id, _WARNING, stopping[0][2]] = change.key
            if describes(filter, operation) and operation.state in (
                filter.states or [operation.state]
            ):
                for type in types.intersection(_types(change)):
                    owed[webhook_id, type, change.revision] = change.key
    return owed


def _types(change):
    if change.before is None or change.before.state != change.operation.state:
        yield "operation.state_changed"
        if change.operation.done:
            yield "operation.ended"
        if change.operation.state == STATE_AWAITING_APPROVAL:
            yield "operation.approval_requested"
