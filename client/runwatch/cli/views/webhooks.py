"""Webhooks and their deliveries, as tables."""

import time
from collections.abc import Iterable

from rich.text import Text

from runwatch import Delivery, Filter, Webhook
from runwatch._frontend import formatting
from runwatch.cli.views import terminal
from runwatch.cli.views.output import say

_COLOURS = {"pending": "yellow", "delivered": "green", "failed": "red"}


def show_webhooks(webhooks: Iterable[Webhook]) -> None:
    if_empty = "there is no webhook; `runwatch webhook add URL` makes one"
    terminal.show_table(("ID", "STATE", "URL", "DETAIL"), map(_webhook_row, webhooks), if_empty)


def _webhook_row(webhook: Webhook) -> list[Text]:
    state, problem = Text("enabled", "green"), ""
    if webhook.disabled:
        state, problem = Text("disabled", "red"), webhook.disabled_reason
    elif webhook.failing_since:
        state, since = Text("failing", "yellow"), formatting.age(webhook.proto.failing_since)
        problem = f"began to fail {since}: {webhook.last_error}"
    detail = formatting.join(
        *webhook.types, _filter(webhook.filter), previous_secret(webhook), problem
    )
    return [Text(webhook.id), state, terminal.text(webhook.url), terminal.text(detail)]


def show_secret(webhook: Webhook) -> None:
    say(f"Id        {webhook.id}")
    say(f"Secret    {webhook.secret}")


def previous_secret(webhook: Webhook) -> str:
    """Says when the secret before a rotation stops signing, if it still signs."""
    expires_at = webhook.proto.previous_secret_expires_at
    still_signs = formatting.epoch(expires_at) > time.time()
    return f"the old secret stops signing {formatting.age(expires_at)}" if still_signs else ""


def _filter(filter: Filter) -> str:
    parts = {
        "id": filter.ids,
        "kind": filter.kinds,
        "state": filter.states,
        "name": filter.names,
        "group": [filter.group_id],
        "account": [filter.account],
        "parent": [filter.parent_id],
        "root": [filter.root_id],
        "done": [] if filter.done is None else [str(filter.done).lower()],
    }
    chosen = (f"{name} {' or '.join(values)}" for name, values in parts.items() if any(values))
    tags = (f"tag {key}={value}" for key, value in filter.tags.items())
    return formatting.join(*chosen, "roots only" * filter.roots_only, *tags)


def show_deliveries(deliveries: Iterable[Delivery]) -> None:
    headings, rows = ("ID", "STATE", "TRIES", "AGE", "DETAIL"), map(_delivery_row, deliveries)
    terminal.show_table(headings, rows, "no delivery matches", right=(2, 3))


def _delivery_row(delivery: Delivery) -> list[Text]:
    due = delivery.next_attempt_at and delivery.attempts
    detail = formatting.join(
        f"{delivery.type} {delivery.operation_id}".strip(),
        delivery.last_error or (f"HTTP {delivery.last_status}" if delivery.last_status else ""),
        f"next try {formatting.age(delivery.proto.next_attempt_at)}" if due else "",
    )
    return [
        Text(delivery.id),
        Text(delivery.state, _COLOURS.get(delivery.state, "")),
        Text(str(delivery.attempts)),
        Text(formatting.age(delivery.proto.created_at).removesuffix(" ago")),
        terminal.text(detail),
    ]
