"""The one write of a webhook's sender, which records attempts and leases due deliveries."""

import random
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from http import HTTPStatus
from typing import NamedTuple

from sqlalchemy import bindparam, func, select

from runwatch.v1.webhook_service_pb2 import (
    DELIVERY_STATE_DELIVERED,
    DELIVERY_STATE_FAILED,
    DELIVERY_STATE_PENDING,
)
from runwatch_server.common.record_pb2 import StoredWebhook
from runwatch_server.common.selection import Scope
from runwatch_server.common.times import assign
from runwatch_server.features.webhooks.outbox import note_new_listeners
from runwatch_server.features.webhooks.reads import NUMBERED
from runwatch_server.features.webhooks.rules import Schedule
from runwatch_server.features.webhooks.tables import deliveries, outbox, webhooks
from runwatch_server.kernel.clock_steps import on_the_wall
from runwatch_server.kernel.transaction import Transaction
from runwatch_server.kernel.write import Write
from runwatch_server.sql.prepared import Prepared, among, having, insert_into, update_by

_STEP = 200
_KEPT_GAPS = 10

_WEBHOOK = Prepared(
    select(*webhooks.c["workspace", "environment", "unread", "data"]).where(*having(webhooks, "id"))
)
_UNREAD = Prepared(
    select(*outbox.c["number", "recipients"])
    .where(*having(outbox, *Scope._fields), outbox.c.number >= bindparam("first"))
    .order_by(outbox.c.number)
    .limit(_STEP + 1)
)
_LISTED = Prepared(select(deliveries).where(*NUMBERED))
_DUE = Prepared(
    select(deliveries)
    .where(*having(deliveries, "webhook_id"), deliveries.c.due_at <= bindparam("through"))
    .order_by(deliveries.c.due_at, deliveries.c.number)
    .limit(bindparam("size"))
)
_CONTENTS = Prepared(
    select(*outbox.c["number", "type", "truncated", "data"], on_the_wall(outbox.c.number))
    .where(among(outbox.c.number, "numbers"))
    .order_by(outbox.c.number)
)
_INSERT, _UPDATE = insert_into(deliveries), update_by(deliveries)
_first_due = select(func.min(deliveries.c.due_at)).where(
    deliveries.c.webhook_id == bindparam("id"), deliveries.c.due_at.is_not(None)
)
_SAVE = Prepared(
    webhooks.update()
    .where(*having(webhooks, "id"))
    .values(
        unread=bindparam("unread"),
        data=bindparam("data"),
        due_at=func.coalesce(bindparam("soonest"), _first_due.scalar_subquery()),
    )
)


class Content(NamedTuple):
    """A row of the outbox."""

    number: int
    type: str
    truncated: bool
    data: bytes
    # The wall time of its commit.
    at: int


class Attempt(NamedTuple):
    number: int
    # The end of the lease under which it was made.
    lease: int
    # It is 0 if there was no answer.
    status: int
    # It is empty for a success.
    error: str
    retry_after: int = 0
    # The answer was not HTTP, and `error` has the parser's words, which may quote it.
    malformed: bool = False

    @property
    def error_without_answer(self) -> str:
        """An answer may echo the operation, so only a delivery, which a purge erases, quotes it."""
        if self.malformed:
            return "no valid HTTP answer"
        return f"HTTP {self.status}" if self.error and self.status else self.error


class Batch(NamedTuple):
    stored: StoredWebhook
    taken: list[Content]
    lease: int
    # Whether another write should follow at once.
    more: bool
    newly_disabled: bool


@dataclass(slots=True)
class _Delivery:
    number: int
    webhook_id: str
    state: int
    due_at: int | None
    attempts: int = 0
    failures: int = 0
    last_status: int = 0
    last_error: str = ""


@dataclass
class LeaseDeliveries(Write[Batch | None]):
    """Takes up to `room` deliveries under a lease. It returns None if the webhook is gone."""

    webhook_id: str
    attempts: Sequence[Attempt]
    room: int
    schedule: Schedule

    commands = _STEP // 4

    def run(self, tx: Transaction) -> Batch | None:
        session, id = tx.session, self.webhook_id
        found = session.ask(_WEBHOOK, id=id)
        tried = session.ask(_LISTED, webhook_id=id, numbers=[a.number for a in self.attempts])
        if not found.rows:
            return None
        workspace, environment, unread, data = found.rows[0]
        stored = StoredWebhook.FromString(data)
        was_disabled = stored.webhook.disabled
        self._record(tx, stored, {row[0]: _Delivery(*row) for row in tried.rows})
        if unread is not None:
            unread = self._make_deliveries(tx, Scope(workspace, environment), unread)
        lease, taken, more = tx.now + self.schedule.lease, [], unread is not None
        if stored.webhook.disabled:
            more |= self._fail_pending(tx)
        else:
            taken = self._take(tx, lease)
        data, soonest = stored.SerializeToString(), tx.now if more else None
        session.write(_SAVE, id=id, unread=unread, data=data, soonest=soonest)
        return Batch(stored, taken, lease, more, stored.webhook.disabled and not was_disabled)

    def _record(self, tx: Transaction, stored: StoredWebhook, tried: dict[int, _Delivery]) -> None:
        for attempt in self.attempts:
            self._judge_endpoint(tx, stored, attempt)
            if (delivery := tried.get(attempt.number)) is None:
                continue
            delivery.attempts += 1
            if attempt.error and delivery.state == DELIVERY_STATE_DELIVERED:
                continue
            delivery.last_status, delivery.last_error = attempt.status, attempt.error
            # It is no longer leased if it has been requeued, or taken over by another server.
            leased = delivery.due_at == attempt.lease
            if not attempt.error and (leased or delivery.state == DELIVERY_STATE_FAILED):
                delivery.state, delivery.due_at = DELIVERY_STATE_DELIVERED, None
            elif leased:
                self._retry(delivery, attempt, tx.now)
        _update(tx, list(tried.values()))

    def _retry(self, delivery: _Delivery, attempt: Attempt, now: int) -> None:
        delivery.failures += 1
        if (delay := self.schedule.delay(delivery.failures)) is None:
            delivery.state, delivery.due_at = DELIVERY_STATE_FAILED, None
        else:
            asked = min(attempt.retry_after, self.schedule.longest_delay)
            # The jitter keeps a backlog from returning all at once.
            delivery.due_at = now + max(asked, delay + random.randint(0, delay // 10))

    def _judge_endpoint(self, tx: Transaction, stored: StoredWebhook, attempt: Attempt) -> None:
        webhook = stored.webhook
        webhook.last_error = attempt.error_without_answer
        if not attempt.error:
            stored.failing_since = 0
            webhook.ClearField("failing_since")
            return
        # While nothing was tried, nothing is known of the endpoint.
        if not stored.failing_since or tx.now - stored.failed_at > 2 * self.schedule.longest_delay:
            stored.failing_since = tx.now
        stored.failed_at = tx.now
        # The time that is shown outlasts a pause or a Redeliver, which restart the stored one.
        if not webhook.HasField("failing_since"):
            assign(webhook.failing_since, stored.failing_since - tx.clock.step.offset)
        gone = attempt.status == HTTPStatus.GONE
        failing_for = tx.now - stored.failing_since
        if not webhook.disabled and (gone or failing_for >= self.schedule.longest_failure):
            webhook.disabled = True
            cause = "it asked for no more" if gone else "it has kept failing"
            webhook.disabled_reason = f"{cause}: {webhook.last_error}"
            stored.keeps_queueing = not gone
            if gone:
                assign(webhook.gaps.add(after_revision=tx.events.revision).start, tx.clock.wall)
                del webhook.gaps[:-_KEPT_GAPS]
            note_new_listeners(tx)

    def _make_deliveries(self, tx: Transaction, scope: Scope, first: int) -> int | None:
        """Reads on in the outbox, and returns the first number that is left unread."""
        rows, id = tx.session.read(_UNREAD, **scope._asdict(), first=first), self.webhook_id
        numbers = [number for number, recipients in rows[:_STEP] if id in recipients]
        new = [_Delivery(number, id, DELIVERY_STATE_PENDING, tx.now) for number in numbers]
        tx.session.write_many(_INSERT, [asdict(delivery) for delivery in new])
        return rows[_STEP][0] if len(rows) > _STEP else None

    def _take(self, tx: Transaction, lease: int) -> list[Content]:
        due = self._due(tx, tx.now, self.room)
        for delivery in due:
            delivery.due_at = lease
        _update(tx, due)
        rows = tx.session.read(_CONTENTS, numbers=[one.number for one in due]) if due else []
        return [Content(*row) for row in rows]

    def _fail_pending(self, tx: Transaction) -> bool:
        pending = self._due(tx, 2**62, _STEP)
        for delivery in pending:
            delivery.state, delivery.due_at = DELIVERY_STATE_FAILED, None
            delivery.last_error = delivery.last_error or "the webhook was disabled"
        _update(tx, pending)
        return len(pending) == _STEP

    def _due(self, tx: Transaction, through: int, size: int) -> list[_Delivery]:
        rows = tx.session.read(_DUE, webhook_id=self.webhook_id, through=through, size=size)
        return [_Delivery(*row) for row in rows]


def _update(tx: Transaction, changed: list[_Delivery]) -> None:
    tx.session.write_many(_UPDATE, [asdict(delivery) for delivery in changed])
