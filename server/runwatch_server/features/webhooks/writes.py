"""CreateWebhook, DeleteWebhook and Redeliver, and the retention of deliveries."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from sqlalchemy import bindparam, func, select

from runwatch._errors import LimitExceeded, NotFound
from runwatch.v1 import webhook_service_pb2 as pb
from runwatch_server.common import bounds
from runwatch_server.common.record_pb2 import Effect, StoredWebhook
from runwatch_server.common.selection import Key, Scope
from runwatch_server.common.times import DAY, assign, micros
from runwatch_server.features.webhooks.outbox import WAKEUP, note_new_listeners
from runwatch_server.features.webhooks.reads import IN_STATE, NUMBERED, read_webhook, read_webhooks
from runwatch_server.features.webhooks.tables import deliveries, outbox, webhooks
from runwatch_server.kernel.idempotency import RequestId
from runwatch_server.kernel.transaction import Transaction
from runwatch_server.kernel.write_queue import Write
from runwatch_server.sql.prepared import Prepared, delete_among, having, insert_into

# Each row of the outbox may have a delivery for every webhook of its scope.
OUTBOX_STEP = 20
_KEPT = 30 * DAY
_REDELIVERED_AT_ONCE = 1000

_INSERT = insert_into(webhooks)
_DELETE = delete_among(webhooks.c.id)
_WAKE = Prepared(
    webhooks.update()
    .where(*having(webhooks, "id"))
    .values(data=bindparam("data"), due_at=bindparam("now"))
)
_EXISTING = Prepared(select(deliveries.c.number).where(*NUMBERED))
_REQUEUE = Prepared(
    deliveries.update()
    .where(*NUMBERED)
    .values(state=pb.DELIVERY_STATE_PENDING, due_at=bindparam("now"), failures=0)
)
_FIRST_UNREAD = Prepared(select(func.min(webhooks.c.unread)).where(webhooks.c.unread.is_not(None)))
_pending = (
    select(deliveries.c.number)
    .join(webhooks, webhooks.c.id == deliveries.c.webhook_id)
    .where(deliveries.c.number == outbox.c.number, deliveries.c.state == pb.DELIVERY_STATE_PENDING)
)
_OLDEST = Prepared(
    select(outbox.c.number, _pending.limit(1).scalar_subquery())
    .where(outbox.c.number < bindparam("before"))
    .order_by(outbox.c.number)
    .limit(OUTBOX_STEP)
)
_FORGET = delete_among(deliveries.c.number), delete_among(outbox.c.number)


class CreateWebhook(Write[StoredWebhook]):
    def __init__(self, scope: Scope, webhook: pb.Webhook, request_id: RequestId | None) -> None:
        self._scope, self._webhook, self._request_id = scope, webhook, request_id
        self.request_ids = [request_id] if request_id else []

    def run(self, tx: Transaction) -> StoredWebhook:
        if effect := tx.idempotency.recall(self._request_id):
            return read_webhook(tx.session, Key(*self._scope, effect.ids[0]))
        others = read_webhooks(tx.session, self._scope)
        if len(others) >= bounds.WEBHOOKS:
            raise LimitExceeded(f"this scope has {bounds.WEBHOOKS} webhooks already; remove one")
        stored = StoredWebhook(webhook=self._webhook, secret=secrets.token_bytes(32))
        id = stored.webhook.id = f"wh_{secrets.token_hex(8)}"
        # Pages go by this time, so no two in a scope share it.
        taken = {micros(other.created_at) for other in others}
        assign(stored.webhook.created_at, next(t for t in count(tx.clock.wall) if t not in taken))
        row = {"id": id, **self._scope._asdict(), "unread": None, "due_at": None}
        tx.session.write_many(_INSERT, [row | {"data": stored.SerializeToString()}])
        note_new_listeners(tx)
        tx.idempotency.remember(self._request_id, Effect(ids=[id]))
        return stored


@dataclass
class DeleteWebhook(Write[None]):
    """Deletes a webhook. Its deliveries can no longer be reached, and expire with the outbox."""

    key: Key

    def run(self, tx: Transaction) -> None:
        read_webhook(tx.session, self.key)
        tx.session.write(_DELETE, keys=[self.key.id])
        note_new_listeners(tx)


class Redeliver(Write[list[int]]):
    """Enables a webhook, and requeues one delivery, or else some that failed before `before`.

    It returns their numbers, the highest first.
    """

    def __init__(self, key: Key, number: int | None, before: int = 0) -> None:
        self._key, self._number, self._before = key, number, before

    commands = _REDELIVERED_AT_ONCE // 5

    def run(self, tx: Transaction) -> list[int]:
        session, id = tx.session, self._key.id
        stored = read_webhook(session, self._key)
        if self._number is None:
            window = {"before": self._before or 2**62, "size": _REDELIVERED_AT_ONCE}
            rows = session.read(IN_STATE, webhook_id=id, state=pb.DELIVERY_STATE_FAILED, **window)
        elif not (rows := session.read(_EXISTING, webhook_id=id, numbers=[self._number])):
            raise NotFound(f"the webhook {id} has no such delivery", field="delivery_id")
        numbers = [number for (number,) in rows]
        session.write(_REQUEUE, webhook_id=id, numbers=numbers, now=tx.now)
        if (webhook := stored.webhook).disabled and not self._before:
            webhook.disabled, webhook.disabled_reason, stored.failing_since = False, "", 0
            if not stored.keeps_queueing:
                assign(webhook.gaps[-1].end, tx.clock.wall)
                webhook.gaps[-1].through_revision = tx.events.revision
            note_new_listeners(tx)
        session.write(_WAKE, id=id, data=stored.SerializeToString(), now=tx.now)
        tx.wakeups.add(WAKEUP + id)
        return numbers


class ForgetDeliveries(Write[bool]):
    deletes = True

    def run(self, tx: Transaction) -> bool:
        """What is still to be delivered stays, however old a long outage has made it."""
        before = min(tx.now - _KEPT, tx.session.ask(_FIRST_UNREAD).scalar or tx.now)
        rows = tx.session.read(_OLDEST, before=before)
        return forget_outbox(tx, [number for number, pending in rows if pending is None])


def forget_outbox(tx: Transaction, numbers: Sequence[int]) -> bool:
    """Deletes rows of the outbox with their deliveries, and returns whether there were any."""
    for statement in _FORGET if numbers else ():
        tx.session.write(statement, keys=list(numbers))
    return bool(numbers)
