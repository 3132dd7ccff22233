"""RotateWebhookSecret."""

import hashlib
import math
import secrets
from typing import NamedTuple

from sqlalchemy import bindparam

from runwatch._errors import WrongState
from runwatch.v1.webhook_service_pb2 import Webhook
from runwatch_server.common.record_pb2 import Effect, StoredWebhook
from runwatch_server.common.selection import Key
from runwatch_server.common.times import HOUR, Now, assign
from runwatch_server.features.webhooks.reads import read_webhook
from runwatch_server.features.webhooks.tables import webhooks
from runwatch_server.kernel.idempotency import RequestId
from runwatch_server.kernel.transaction import Transaction
from runwatch_server.kernel.write_queue import Write
from runwatch_server.sql.prepared import Prepared, having

_SAVE = Prepared(webhooks.update().where(*having(webhooks, "id")).values(data=bindparam("data")))


class Rotation(NamedTuple):
    webhook: Webhook
    secret: bytes


class RotateSecret(Write[Rotation]):
    """Gives a webhook a new secret. The one that it replaces also signs for `overlap`."""

    def __init__(self, key: Key, overlap: int, request_id: RequestId | None) -> None:
        self._key, self._overlap, self._request_id = key, overlap, request_id
        self.request_ids = [request_id] if request_id else []

    def run(self, tx: Transaction) -> Rotation:
        effect = tx.idempotency.recall(self._request_id)
        stored = read_webhook(tx.session, self._key)
        if effect is None:
            self._rotate(stored, tx.clock)
            tx.session.write(_SAVE, id=self._key.id, data=stored.SerializeToString())
            tx.idempotency.remember(self._request_id, Effect(ids=[_fingerprint(stored.secret)]))
        elif effect.ids[0] != _fingerprint(stored.secret):
            raise replaced_since()
        return Rotation(stored.webhook, stored.secret)

    def _rotate(self, stored: StoredWebhook, now: Now) -> None:
        # Only two secrets are kept, and the receiver may still depend on the older one.
        if self._overlap and (left := stored.previous_secret_until - now.stored) > 0:
            raise WrongState(
                f"the secret before the last rotation signs for up to {math.ceil(left / HOUR)} h "
                "more; rotate after that, or with an overlap of 0, which ends both earlier secrets"
            )
        stored.previous_secret = stored.secret if self._overlap else b""
        stored.secret = secrets.token_bytes(32)
        stored.previous_secret_until = now.stored + self._overlap
        assign(stored.webhook.previous_secret_expires_at, now.wall + self._overlap)


def replaced_since() -> WrongState:
    """The answer to a late repeat, which must not be given a secret that another call made."""
    return WrongState(
        "this request was carried out before, and the secret that it gave has been replaced since"
    )


def _fingerprint(secret: bytes) -> str:
    return hashlib.sha256(secret).hexdigest()
