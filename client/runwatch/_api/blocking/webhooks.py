# Generated from asyncio/webhooks.py by `make format`. Edit that file instead.
"""Methods that manage webhooks. All of them need the admin permission."""

from collections.abc import Generator, Mapping

from runwatch._api.base import ClientBase
from runwatch._calls import filters, pages
from runwatch._models.webhooks import Delivery, Webhook
from runwatch._transport import rpc
from runwatch._transport.caller import new_request_id
from runwatch._transport.threads import drive, iterate
from runwatch._values.relatives import Work, scope_for
from runwatch._values.scalars import Seconds, Several, several, to_duration
from runwatch.shared.enums import DELIVERY_STATES
from runwatch.shared.errors import invalid
from runwatch.shared.states import UNFINISHED
from runwatch.v1 import webhook_service_pb2 as pb

# The server queues failed deliveries in slices, between other writes.
_REDELIVER_SECONDS = 600


class WebhookMethods(ClientBase):
    def create_webhook(
        self,
        url: str,
        *,
        types: Several = None,
        ids: Several = None,
        kinds: Several = None,
        states: Several = None,
        names: Several = None,
        group: str | None = None,
        parent: Work | None = None,
        root: Work | None = None,
        roots_only: bool = False,
        tags: Mapping[str, str] | None = None,
        account: str | None = None,
    ) -> Webhook:
        """Has the matching events posted to `url` from now on. The result has its `secret`.

        `types` is "operation.ended" by default, or "operation.state_changed" if one of `states`
        is not final.
        """
        filter = filters.select(
            ids,
            kinds,
            names,
            group,
            tags,
            states,
            account=account,
            parent=parent,
            root=root,
            roots_only=roots_only,
        )
        if filter is None:
            raise invalid("ids", "is empty, so nothing would be sent")
        wanted = several(types, "types")
        if types is not None and not wanted:
            raise invalid("types", "is empty, so nothing would be sent")
        if not wanted and UNFINISHED.intersection(filter.states):
            wanted = ["operation.state_changed"]
        request = pb.CreateWebhookRequest(
            url=url,
            filter=filter,
            types=wanted,
            request_id=new_request_id(),
            scope=scope_for(self._caller.scope(), parent, root),
        )
        response = drive(self._caller.call(rpc.CREATE_WEBHOOK, request))
        return Webhook(response.webhook, response.secret)

    def webhooks(self) -> Generator[Webhook, None, None]:
        """Yields the scope's webhooks, the oldest first."""
        request = pb.ListWebhooksRequest(scope=self._caller.scope())
        return iterate(
            pages.items(
                self._caller, rpc.LIST_WEBHOOKS, request, lambda page: page.webhooks, Webhook
            )
        )

    def rotate_webhook_secret(self, id: str, *, overlap: Seconds | None = None) -> Webhook:
        """Gives a webhook a new `secret`, which the result has.

        Requests are signed with the previous one too for `overlap`, by default 24 hours. An
        overlap of 0 ends every earlier secret at once.
        """
        request = pb.RotateWebhookSecretRequest(
            id=id, overlap=to_duration(overlap, "overlap"), request_id=new_request_id()
        )
        response = drive(self._caller.call_in_scope(rpc.ROTATE_WEBHOOK_SECRET, request))
        return Webhook(response.webhook, response.secret)

    def delete_webhook(self, id: str) -> None:
        """Removes a webhook, and drops what it has not delivered yet."""
        request = pb.DeleteWebhookRequest(id=id)
        drive(self._caller.call_in_scope(rpc.DELETE_WEBHOOK, request))

    def deliveries(
        self, webhook_id: str, *, state: str | None = None
    ) -> Generator[Delivery, None, None]:
        """Yields a webhook's deliveries, the newest first.

        `state` selects those that are "pending", "delivered" or "failed".
        """
        request = pb.ListDeliveriesRequest(webhook_id=webhook_id, scope=self._caller.scope())
        if state is not None:
            request.state = DELIVERY_STATES.number(state, "state")
        return iterate(
            pages.items(
                self._caller, rpc.LIST_DELIVERIES, request, lambda page: page.deliveries, Delivery
            )
        )

    def redeliver(self, webhook_id: str, delivery_id: str | None = None) -> int:
        """Sends one delivery again, or else all that have failed, and returns how many.

        It also enables a webhook that was disabled.
        """
        if delivery_id == "":
            raise invalid("delivery_id", "is empty; leave it out to send all that have failed")
        request = pb.RedeliverRequest(webhook_id=webhook_id, delivery_id=delivery_id or "")
        answer = drive(self._caller.call_in_scope(rpc.REDELIVER, request, takes=_REDELIVER_SECONDS))
        return answer.queued
