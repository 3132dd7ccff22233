"""What callers change of webhooks, and the retention of deliveries."""

import hashlib
import math
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from sqlalchemy import bindparam, func, select

from runwatch.shared.errors import LimitExceeded, NotFound, WrongState
from runwatch.v1 import webhook_service_pb2 as pb
from runwatch_server.common import bounds
from runwatch_server.common.record_pb2 import Effect, StoredWebhook
from runwatch_server.common.selection import Key, Scope
from runwatch_server.common.times import DAY, HOUR, Now, assign, micros
from runwatch_server.features.webhooks.outbox import WAKEUP, note_new_listeners
from runwatch_server.features.webhooks.reads import IN_STATE, NUMBERED, read_webhook, read_webhooks
from runwatch_server.features.webhooks.tables import deliveries, outbox, webhooks
from runwatch_server.kernel.idempotency import RequestId
from runwatch_server.kernel.transaction import Transaction
from runwatch_server.kernel.write import Write, as_write
from runwatch_server.sql.prepared import Prepared, delete_among, update_by

# Each row of the outbox may have a delivery for every webhook of its scope.
OUTBOX_STEP = 20
_KEPT = 30 * DAY
_REDELIVERED_AT_ONCE = 1000

_DELETE = delete_among(webhooks.c.id)
_WAKE = update_by(webhooks, ["data", "due_at"])
_SAVE_DATA = update_by(webhooks, ["data"])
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


@dataclass
class CreateWebhook(Write[StoredWebhook]):
    scope: Scope
    webhook: pb.Webhook
    request_id: RequestId | None

    def run(self, tx: Transaction) -> StoredWebhook:
        if effect := tx.idempotency.recall(self.request_id):
            return read_webhook(tx.session, Key(*self.scope, effect.ids[0]))
        others = read_webhooks(tx.session, self.scope)
        if len(others) >= bounds.WEBHOOKS:
            raise LimitExceeded(f"this scope has {bounds.WEBHOOKS} webhooks already; remove one")
        stored = StoredWebhook(webhook=self.webhook, secret=secrets.token_bytes(32))
        id = stored.webhook.id = f"wh_{secrets.token_hex(8)}"
        # Pages go by this time, so no two in a scope share it.
        taken = {micros(other.created_at) for other in others}
        assign(stored.webhook.created_at, next(t for t in count(tx.clock.wall) if t not in taken))
        row = {"id": id, **self.scope._asdict(), "unread": None, "due_at": None}
        tx.session.insert(webhooks, row | {"data": stored.SerializeToString()})
        note_new_listeners(tx)
        tx.idempotency.remember(self.request_id, Effect(ids=[id]))
        return stored


@as_write()
def delete_webhook(tx: Transaction, key: Key) -> None:
    """Deletes a webhook. Its deliveries can no longer be reached, and expire with the outbox."""
    read_webhook(tx.session, key)
    tx.session.write(_DELETE, keys=[key.id])
    note_new_listeners(tx)


@as_write(commands=_REDELIVERED_AT_ONCE // 5)
def redeliver(tx: Transaction, key: Key, number: int | None, before: int = 0) -> list[int]:
    """Enables a webhook, and requeues one delivery, or else some that failed before `before`.

    It returns their numbers, the highest first.
    """
    session, id = tx.session, key.id
    stored = read_webhook(session, key)
    if number is None:
        window = {"before": before or 2**62, "size": _REDELIVERED_AT_ONCE}
        rows = session.read(IN_STATE, webhook_id=id, state=pb.DELIVERY_STATE_FAILED, **window)
    elif not (rows := session.read(_EXISTING, webhook_id=id, numbers=[number])):
        raise NotFound(f"the webhook {id} has no such delivery", field="delivery_id")
    numbers = [number for (number,) in rows]
    session.write(_REQUEUE, webhook_id=id, numbers=numbers, now=tx.now)
    if (webhook := stored.webhook).disabled and not before:
        webhook.disabled, webhook.disabled_reason, stored.failing_since = False, "", 0
        if not stored.keeps_queueing:
            assign(webhook.gaps[-1].end, tx.clock.wall)
            webhook.gaps[-1].through_revision = tx.events.revision
        note_new_listeners(tx)
    session.write_many(_WAKE, [{"id": id, "data": stored.SerializeToString(), "due_at": tx.now}])
    tx.wakeups.add(WAKEUP + id)
    return numbers


@as_write(deletes=True)
def forget_deliveries(tx: Transaction) -> bool:
    """What is still to be delivered stays, however old a long outage has made it."""
    before = min(tx.now - _KEPT, tx.session.ask(_FIRST_UNREAD).scalar or tx.now)
    rows = tx.session.read(_OLDEST, before=before)
    return forget_outbox(tx, [number for number, pending in rows if pending is None])


def forget_outbox(tx: Transaction, numbers: Sequence[int]) -> bool:
    """Deletes rows of the outbox with their deliveries, and returns whether there were any."""
    for statement in _FORGET if numbers else ():
        tx.session.write(statement, keys=list(numbers))
    return bool(numbers)


@dataclass
class RotateSecret(Write[StoredWebhook]):
    """Gives a webhook a new secret. The one that it replaces also signs for `overlap`."""

    key: Key
    overlap: int
    request_id: RequestId | None

    def run(self, tx: Transaction) -> StoredWebhook:
        effect = tx.idempotency.recall(self.request_id)
        stored = read_webhook(tx.session, self.key)
        if effect is None:
            self._rotate(stored, tx.clock)
            tx.session.write_many(
                _SAVE_DATA, [{"id": self.key.id, "data": stored.SerializeToString()}]
            )
            tx.idempotency.remember(self.request_id, Effect(ids=[_fingerprint(stored.secret)]))
        elif effect.ids[0] != _fingerprint(stored.secret):
            raise replaced_since()
        return stored

    def _rotate(self, stored: StoredWebhook, now: Now) -> None:
        # Only two secrets are kept, and the receiver may still depend on the older one.
        if self.overlap and (left := stored.previous_secret_until - now.stored) > 0:
            raise WrongState(
                f"the secret before the last rotation signs for up to {math.ceil(left / HOUR)} h "
                "more; rotate after that, or with an overlap of 0, which ends both earlier secrets"
            )
        stored.previous_secret = stored.secret if self.overlap else b""
        stored.secret = secrets.token_bytes(32)
        stored.previous_secret_until = now.stored + self.overlap
        assign(stored.webhook.previous_secret_expires_at, now.wall + self.overlap)


def replaced_since() -> WrongState:
    """The answer to a late repeat, which must not be given a secret that another call made."""
    return WrongState(
        "this request was carried out before, and the secret that it gave has been replaced since"
    )


def _fingerprint(secret: bytes) -> str:
    return hashlib.sha256(secret).hexdigest()
