"""Reads of webhooks and their deliveries."""

from sqlalchemy import bindparam, select

from runwatch.shared.errors import NotFound
from runwatch.v1 import webhook_service_pb2 as pb
from runwatch_server.common.record_pb2 import StoredWebhook
from runwatch_server.common.selection import Key, Scope
from runwatch_server.common.times import Now, assign, micros
from runwatch_server.features.webhooks.outbox import IN_SCOPE
from runwatch_server.features.webhooks.rules import delivery_id
from runwatch_server.features.webhooks.tables import deliveries, outbox, webhooks
from runwatch_server.kernel.clock_steps import on_the_wall
from runwatch_server.sql.prepared import Prepared, among, having, unindexed
from runwatch_server.sql.session import Session

_DUE_AT_ONCE = 1000

_BY_KEY = Prepared(select(webhooks.c.data).where(*having(webhooks, *Key._fields)))
_DUE = Prepared(
    select(webhooks.c.id)
    .where(webhooks.c.due_at <= bindparam("now"), ~among(webhooks.c.id, "others"))
    .order_by(webhooks.c.due_at)
    .limit(_DUE_AT_ONCE)
)
_number = deliveries.c.number
NUMBERED = among(_number, "numbers"), unindexed(deliveries.c.webhook_id) == bindparam("webhook_id")
IN_STATE = Prepared(
    select(_number)
    .where(*having(deliveries, "webhook_id", "state"), _number < bindparam("before"))
    .order_by(_number.desc())
    .limit(bindparam("size"))
)
_DELIVERIES = Prepared(
    select(
        *deliveries.c["number", "due_at", "state", "attempts", "last_status", "last_error"],
        *outbox.c["type", "operation_id"],
        on_the_wall(_number),
    )
    .join(outbox, outbox.c.number == _number)
    .where(*NUMBERED)
    .order_by(_number.desc())
)


def read_webhook(session: Session, key: Key) -> StoredWebhook:
    if (data := session.ask(_BY_KEY, **key._asdict()).scalar) is None:
        raise NotFound(f"there is no webhook {key.id} in {key.workspace}/{key.environment}")
    return StoredWebhook.FromString(data)


def read_webhooks(session: Session, scope: Scope) -> list[pb.Webhook]:
    rows = session.read(IN_SCOPE, **scope._asdict())
    found = [StoredWebhook.FromString(data).webhook for (data,) in rows]
    return sorted(found, key=lambda webhook: micros(webhook.created_at))


def read_due(session: Session, now: int, others: list[str]) -> list[str]:
    """Returns the ids of webhooks that have something to do, apart from `others`."""
    return [id for (id,) in session.read(_DUE, now=now, others=others)]


def read_deliveries(
    session: Session, key: Key, state: int, before: int, size: int, now: Now
) -> tuple[list[pb.Delivery], int]:
    """Returns a page, the newest first, and the number to go on before, which is 0 at the end."""
    read_webhook(session, key)
    window = {"webhook_id": key.id, "before": before or 2**62, "size": size + 1}
    states = [state] if state else filter(None, pb.DeliveryState.values())
    answers = [session.ask(IN_STATE, state=one, **window) for one in states]
    numbers = sorted((number for answer in answers for (number,) in answer.rows), reverse=True)
    page = []
    for row in session.read(_DELIVERIES, webhook_id=key.id, numbers=numbers[:size]):
        number, due_at, found, attempts, status, error, type, operation_id, created_at = row
        delivery = pb.Delivery(
            id=delivery_id(key.id, number),
            type=type,
            operation_id=operation_id,
            state=found,
            attempts=attempts,
            last_status=status,
            last_error=error,
        )
        assign(delivery.created_at, created_at)
        if due_at is not None:
            assign(delivery.next_attempt_at, due_at - now.step.offset)
        page.append(delivery)
    return page, numbers[size - 1] if len(numbers) > size else 0
