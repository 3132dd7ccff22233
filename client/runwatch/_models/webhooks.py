"""Webhooks and their deliveries."""

from runwatch._models import fields
from runwatch._models.fields import Field, Model
from runwatch._models.filter import Filter
from runwatch.shared.enums import DELIVERY_STATES
from runwatch.v1 import webhook_service_pb2 as pb


class WebhookGap(Model[pb.WebhookGap]):
    """A period in which a webhook was disabled. Its `end` is None while it lasts."""

    start = fields.time()
    after_revision = fields.integer()
    end = fields.optional_time()
    through_revision = fields.integer()


class Webhook(Model[pb.Webhook]):
    """An HTTP endpoint to which a scope's events are posted."""

    # A URL such as Slack's is itself a credential, and is kept out of logs.
    _summary = ("id", "types", "disabled")

    id = fields.text()
    url = fields.text()
    filter = Field(Filter)
    types = fields.many(str)
    disabled = fields.flag()
    disabled_reason = fields.text()
    failing_since = fields.optional_time()
    last_error = fields.text()
    gaps = fields.many(WebhookGap)
    created_at = fields.time()
    previous_secret_expires_at = fields.optional_time()

    def __init__(self, proto: pb.Webhook, secret: str = "") -> None:
        self._message, self._secret = proto, secret

    @property
    def secret(self) -> str:
        """What the receiver verifies signatures with. Only a creation or a rotation gives it."""
        return self._secret


class Delivery(Model[pb.Delivery]):
    """One event on its way to one webhook."""

    id = fields.text()
    type = fields.text()
    operation_id = fields.text()
    state: Field[str] = Field(DELIVERY_STATES.word)
    attempts = fields.integer()
    last_status = fields.integer()
    last_error = fields.text()
    next_attempt_at = fields.optional_time()
    created_at = fields.time()
