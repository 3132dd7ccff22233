"""Remembers what each request_id did, so that a repeat has no second effect."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, select

from runwatch._errors import RequestIdReused
from runwatch_server.record_pb2 import Effect
from runwatch_server.store.prepared import insert_into
from runwatch_server.store.tables import requests
from runwatch_server.times import DAY

_READ = select(*requests.c["key", "content", "effect"]).where(
    requests.c.key.in_(bindparam("keys", expanding=True))
)
_INSERT = insert_into(requests)


class RequestId(NamedTuple):
    """Two digests: of the id and its owner, and of what was asked."""

    key: bytes
    content: bytes


class Repeats:
    """The request ids that one transaction touches, which are all known at its start."""

    def __init__(self, connection: Connection, ids: Sequence[RequestId], now: int) -> None:
        self._connection = connection
        self._now = now
        self._new: list[dict[str, Any]] = []
        found = connection.execute(_READ, {"keys": [id.key for id in ids]}).all() if ids else ()
        self._known = {key: (content, effect) for key, content, effect in found}

    def recall(self, id: RequestId | None) -> Effect | None:
        if id is None or id.key not in self._known:
            return None
        content, effect = self._known[id.key]
        if content != id.content:
            raise RequestIdReused(
                "request_id was used before for another request; use a new one for each",
                field="request_id",
            )
        return Effect.FromString(effect)

    def remember(
        self, id: RequestId | None, effect: Effect | None = None, *, for_good: bool = False
    ) -> None:
        if id is not None:
            stored = b"" if effect is None else effect.SerializeToString()
            self._known[id.key] = (id.content, stored)
            forget_at = None if for_good else self._now + DAY
            self._new.append(
                {"key": id.key, "content": id.content, "effect": stored, "forget_at": forget_at}
            )

    def flush(self) -> None:
        _INSERT.run_many(self._connection, self._new)
