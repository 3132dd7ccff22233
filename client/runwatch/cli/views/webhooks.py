"""Webhooks and their deliveries, as tables."""

from collections.abc import Iterable
from datetime import UTC, datetime

from rich.text import Text

from runwatch._frontend import formatting
from runwatch._models.webhooks import Delivery, Filter, Webhook
from runwatch.cli.views import terminal
from runwatch.cli.views.output import say

_COLOURS = {"pending": "yellow", "delivered": "green", "failed": "red"}


def show_webhooks(webhooks: Iterable[Webhook]) -> bool:
    """Prints a table of webhooks. Returns False if there were none."""
    rows = (
        [
            Text(webhook.id),
            Text("disabled", "red") if webhook.disabled else Text("enabled", "green"),
            terminal.text(webhook.url),
            terminal.text(
                formatting.join(
                    *webhook.types,
                    _filter(webhook.filter),
                    previous_secret(webhook),
                    webhook.disabled_reason,
                )
            ),
        ]
        for webhook in webhooks
    )
    return terminal.show_table(("ID", "STATE", "URL", "DETAIL"), rows)


def show_secret(webhook: Webhook) -> None:
    say(f"Id        {webhook.id}")
    say(f"Secret    {webhook.secret}")


def previous_secret(webhook: Webhook) -> str:
    """Says when the secret before a rotation stops signing, if it still signs."""
    expires_at = webhook.previous_secret_expires_at
    if expires_at is None or expires_at <= datetime.now(UTC):
        return ""
    return (
        f"the old secret stops signing {formatting.age(webhook.proto.previous_secret_expires_at)}"
    )


def _filter(filter: Filter) -> str:
    parts = {
        "id": filter.ids,
        "kind": filter.kinds,
        "state": filter.states,
        "name": filter.names,
        "group": [filter.group_id],
        "account": [filter.account],
        "done": [] if filter.done is None else [str(filter.done).lower()],
    }
    chosen = (f"{name} {' or '.join(values)}" for name, values in parts.items() if any(values))
    return formatting.join(*chosen, *(f"tag {key}={value}" for key, value in filter.tags.items()))


def show_deliveries(deliveries: Iterable[Delivery]) -> bool:
    """Prints a table of deliveries. Returns False if there were none."""
    rows = (
        [
            Text(delivery.id),
            Text(delivery.state, _COLOURS.get(delivery.state, "")),
            Text(str(delivery.attempts)),
            Text(formatting.age(delivery.proto.created_at).removesuffix(" ago")),
            terminal.text(_detail(delivery)),
        ]
        for delivery in deliveries
    )
    return terminal.show_table(("ID", "STATE", "TRIES", "AGE", "DETAIL"), rows, right=(2, 3))


def _detail(delivery: Delivery) -> str:
    due = delivery.next_attempt_at and delivery.attempts
    return formatting.join(
        f"{delivery.type} {delivery.operation_id}".strip(),
        delivery.last_error or (f"HTTP {delivery.last_status}" if delivery.last_status else ""),
        f"next try {formatting.age(delivery.proto.next_attempt_at)}" if due else "",
    )
