"""The JSON body of a delivery."""

import html
from typing import Any

from google.protobuf.timestamp_pb2 import Timestamp
from msgspec.json import encode

from runwatch.shared.proto_json import to_dict
from runwatch.v1.event_pb2 import Event
from runwatch.v1.operation_pb2 import STATE_AWAITING_APPROVAL, Operation
from runwatch.v1.status_service_pb2 import Group
from runwatch_server.common.formatting import kind_name, state_name
from runwatch_server.common.times import assign
from runwatch_server.features.webhooks.deliveries import Content
from runwatch_server.features.webhooks.rules import LARGEST_EVENT, EventType

_LONGEST_TEXT = 600


def render(content: Content) -> bytes:
    moment = Timestamp()
    assign(moment, content.at)
    body: dict[str, Any] = {"type": content.type, "timestamp": moment.ToJsonString()}
    if content.type == EventType.BUDGET_WARNING:
        group = Group.FromString(content.data)
        return encode(body | {"data": to_dict(group), "text": _line(_warning(group))})
    event = Event.FromString(content.data)
    data = to_dict(event)
    body |= {"data": data, "text": _line(_news(event.operation))}
    if content.truncated or len(encode(data)) > LARGEST_EVENT:
        whole = data["operation"]
        kept = {name: whole[name] for name in ("id", "state", "failure") if name in whole}
        body |= {"data": {"revision": data["revision"], "operation": kept}, "truncated": True}
    return encode(body)


def _news(operation: Operation) -> str:
    subject = f"{kind_name(operation.kind).capitalize()} {operation.id}"
    if operation.name:
        subject += f" ({operation.name})"
    if operation.state == STATE_AWAITING_APPROVAL:
        return f"{subject} awaits approval"
    state = state_name(operation.state).replace("_", " ")
    if not operation.done:
        return f"{subject} is {state}"
    cost = f" at a cost of ${operation.cost_usd}" if operation.cost_usd.strip("0.") else ""
    cause = operation.failure.message or operation.failure.code
    return f"{subject} {state}{cost}" + (f": {cause}" if cause else "")


def _warning(group: Group) -> str:
    verb = "has reached" if group.HasField("budget_reached_at") else "is nearing"
    used, budget = group.budget_used_usd, group.limits.budget_usd
    return f"Group {group.group_id} {verb} its budget: ${used} of ${budget}"


def _line(text: str) -> str:
    """Makes one line in which Slack finds no mention and no disguised link."""
    if not (text := text[:_LONGEST_TEXT]).isprintable():
        text = "".join(c if c.isprintable() else " " for c in text)
    return html.escape(" ".join(text.split()), quote=False)
