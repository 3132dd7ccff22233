"""runwatch.v1.WebhookService."""

import asyncio
import base64
import contextlib

from runwatch.shared.errors import invalid, too_much
from runwatch.v1 import operation_pb2
from runwatch.v1 import webhook_service_pb2 as pb
from runwatch_server.common import bounds
from runwatch_server.common.access import Permission, require_id
from runwatch_server.common.formatting import quoted
from runwatch_server.common.record_pb2 import PageToken
from runwatch_server.common.selection import Key
from runwatch_server.common.times import DAY, micros
from runwatch_server.features.webhooks import reads
from runwatch_server.features.webhooks.addresses import BLOCKED, AddressPolicy
from runwatch_server.features.webhooks.rules import EventType, delivery_id
from runwatch_server.features.webhooks.writes import (
    CreateWebhook,
    RotateSecret,
    delete_webhook,
    redeliver,
    replaced_since,
)
from runwatch_server.rpc.call import Call
from runwatch_server.rpc.dispatch import needs
from runwatch_server.rpc.validation import fields, filters, paging

_LOOKUP_SECONDS = 3
_LONGEST_CAUSE = 300
_LONGEST_OVERLAP = 30 * DAY


class WebhookService:
    DESCRIPTOR = pb.DESCRIPTOR

    def __init__(self, policy: AddressPolicy) -> None:
        self._policy = policy

    @needs(Permission.ADMIN)
    async def CreateWebhook(
        self, request: pb.CreateWebhookRequest, call: Call
    ) -> pb.CreateWebhookResponse:
        scope = call.principal.scope(request.scope)
        if request.filter.ByteSize() > bounds.WEBHOOK_FILTER_BYTES:
            raise too_much("filter", f"is over {bounds.WEBHOOK_FILTER_BYTES:,} bytes")
        await filters.select(request.filter, request.scope, call)
        webhook = pb.Webhook(url=request.url.strip(), filter=request.filter, types=_types(request))
        _check_warnings(webhook)
        request_id = call.request_id(request.request_id, *scope, "CreateWebhook", webhook)
        await self._check_url(webhook.url)
        stored = await call.backend.store.write(CreateWebhook(scope, webhook, request_id))
        if stored.previous_secret_until:
            raise replaced_since()
        return pb.CreateWebhookResponse(webhook=stored.webhook, secret=_text(stored.secret))

    @needs(Permission.ADMIN)
    async def RotateWebhookSecret(
        self, request: pb.RotateWebhookSecretRequest, call: Call
    ) -> pb.RotateWebhookSecretResponse:
        key, overlap = call.principal.key(request.scope, request.id), _overlap(request)
        content = "RotateWebhookSecret", key.id, str(overlap)
        request_id = call.request_id(request.request_id, key.workspace, key.environment, *content)
        stored = await call.backend.store.write(RotateSecret(key, overlap, request_id))
        return pb.RotateWebhookSecretResponse(webhook=stored.webhook, secret=_text(stored.secret))

    @needs(Permission.ADMIN)
    async def ListWebhooks(
        self, request: pb.ListWebhooksRequest, call: Call
    ) -> pb.ListWebhooksResponse:
        scope, size = call.principal.scope(request.scope), paging.page_size(request.page_size)
        query = ("ListWebhooks", *scope)
        after = paging.read_token(request.page_token, *query).position
        found = await call.backend.store.read(reads.read_webhooks, scope)
        later = [webhook for webhook in found if micros(webhook.created_at) > after]
        response = pb.ListWebhooksResponse(webhooks=later[:size])
        if len(later) > size:
            token = PageToken(position=micros(later[size - 1].created_at))
            response.next_page_token = paging.write_token(token, *query)
        return response

    @needs(Permission.ADMIN)
    async def DeleteWebhook(
        self, request: pb.DeleteWebhookRequest, call: Call
    ) -> pb.DeleteWebhookResponse:
        await call.backend.store.write(
            delete_webhook(call.principal.key(request.scope, request.id))
        )
        return pb.DeleteWebhookResponse()

    @needs(Permission.ADMIN)
    async def ListDeliveries(
        self, request: pb.ListDeliveriesRequest, call: Call
    ) -> pb.ListDeliveriesResponse:
        key = _key(call, request.scope, request.webhook_id)
        size = paging.page_size(request.page_size)
        if state := request.state:
            fields.choice(state, pb.DeliveryState, "state")
        query = ("ListDeliveries", *key, str(state))
        before = paging.read_token(request.page_token, *query).position
        store = call.backend.store
        page, last = await store.read(
            reads.read_deliveries, key, state, before, size, store.clock.read()
        )
        token = paging.write_token(PageToken(position=last), *query) if last else ""
        return pb.ListDeliveriesResponse(deliveries=page, next_page_token=token)

    @needs(Permission.ADMIN)
    async def Redeliver(self, request: pb.RedeliverRequest, call: Call) -> pb.RedeliverResponse:
        key, store = _key(call, request.scope, request.webhook_id), call.backend.store
        if request.delivery_id:
            number = _number(key.id, require_id(request.delivery_id, "delivery_id"))
            return pb.RedeliverResponse(queued=len(await store.write(redeliver(key, number))))
        queued = before = 0
        while numbers := await store.write(redeliver(key, None, before)):
            queued, before = queued + len(numbers), numbers[-1]
        return pb.RedeliverResponse(queued=queued)

    async def _check_url(self, url: str) -> None:
        if not url:
            raise invalid("url", "is required")
        if len(url) > bounds.URL_LENGTH:
            raise too_much("url", f"is over {bounds.URL_LENGTH:,} characters long")
        try:
            self._policy.check_url(url)
            # A name may not be published yet. Each connection checks it again.
            with contextlib.suppress(OSError, UnicodeError):
                lookup = asyncio.to_thread(self._policy.check_host, url)
                await asyncio.wait_for(lookup, _LOOKUP_SECONDS)
        except BLOCKED as error:
            cause = ascii(error.reason)[1:-1][:_LONGEST_CAUSE]
            raise invalid(
                "url",
                f"is refused ({cause}); give an http or https URL with no password, at a public "
                "address or at one that the server's --webhook-allow lists",
            ) from None


def _types(request: pb.CreateWebhookRequest) -> list[str]:
    fields.count(request.types, bounds.BATCH_ITEMS, "types")
    types = [text.strip().lower() for text in request.types] or [EventType.ENDED.value]
    for position, text in enumerate(types):
        if text not in list(EventType):
            raise invalid(f"types[{position}]", f"is {quoted(text)}; use {', '.join(EventType)}")
    return sorted(set(types))


def _check_warnings(webhook: pb.Webhook) -> None:
    """Keeps an endpoint that is meant for one customer from being told of everyone's budgets."""
    if EventType.BUDGET_WARNING in webhook.types and not webhook.filter.group_id:
        for name in ("account", "tags", "ids", "parent_id", "root_id"):
            if getattr(webhook.filter, name):
                raise invalid(
                    f"filter.{name}",
                    f"does not narrow {EventType.BUDGET_WARNING}, so every group's warnings would "
                    "be sent; name a group too, or add a separate webhook for the warnings",
                )


def _overlap(request: pb.RotateWebhookSecretRequest) -> int:
    if not request.HasField("overlap"):
        return DAY
    if (overlap := fields.length(request.overlap, "overlap", may_be_zero=True)) > _LONGEST_OVERLAP:
        raise too_much("overlap", "is over 30 days")
    return overlap


def _text(secret: bytes) -> str:
    return f"whsec_{base64.b64encode(secret).decode()}"


def _key(call: Call, scope: operation_pb2.Scope, webhook_id: str) -> Key:
    return Key(*call.principal.scope(scope), require_id(webhook_id, "webhook_id"))


def _number(webhook_id: str, id: str) -> int:
    """The number in a delivery's id, or 0, which none has, if the id is not this webhook's."""
    digits = id.rpartition("_")[2]
    number = int(digits) if digits.isdigit() and len(digits) < 19 else 0
    return number if id == delivery_id(webhook_id, number) else 0
