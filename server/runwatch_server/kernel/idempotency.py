"""What each request_id did, so that a repeat does nothing."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from sqlalchemy import Integer, LargeBinary, Table, bindparam, cast, func, select

from runwatch._errors import RequestIdReused
from runwatch_server.common.record_pb2 import Effect
from runwatch_server.common.times import DAY
from runwatch_server.kernel.tables import requests
from runwatch_server.sql.prepared import Given, Prepared
from runwatch_server.sql.session import Answer, Session


def by_keys(table: Table, *columns: str) -> Prepared:
    """A query, to be sent by `ask`, for the rows of a table that have one of many request ids.

    JSON cannot hold bytes, so the keys are passed joined, with a list of their starts and lengths.
    """
    cuts = Given("cuts")
    start, length = (cast(cuts.text(place), Integer) for place in (0, 1))
    key = func.substr(bindparam("keys", type_=LargeBinary), start, length)
    rows = cuts.table.join(table, table.c.key == key)
    return Prepared(select(*table.c["key", *columns]).select_from(rows))


def ask(session: Session, query: Prepared, ids: Sequence["RequestId"]) -> Answer:
    lengths = [len(id.key) for id in ids]
    cuts = list(zip(accumulate(lengths, initial=1), lengths, strict=False))
    return session.ask(query, keys=b"".join(id.key for id in ids), cuts=cuts)


_READ = by_keys(requests, "content", "effect")
_expired = (
    select(requests.c.key)
    .where(requests.c.forget_at < bindparam("now"))
    .order_by(requests.c.forget_at)
    .limit(bindparam("size"))
)
_COUNT_EXPIRED = Prepared(select(func.count()).select_from(_expired.subquery()))
_DELETE_EXPIRED = Prepared(requests.delete().where(requests.c.key.in_(_expired)))


class RequestId(NamedTuple):
    """Two digests: of the id and its owner, and of what was asked."""

    key: bytes
    content: bytes

    def require_content(self, stored: bytes) -> None:
        if stored != self.content:
            raise RequestIdReused(
                "request_id was used before for another request; use a new one for each",
                field="request_id",
            )


class Idempotency:
    """The request ids that one transaction touches, which are all known at its start."""

    # The transaction's time, which is known only once it has the lock.
    now = 0

    def __init__(self, session: Session) -> None:
        self._session = session
        self._answers: list[Answer] = []
        self._known: dict[bytes, tuple[bytes, bytes]] = {}

    def expect(self, ids: Sequence[RequestId]) -> None:
        if ids:
            self._answers.append(ask(self._session, _READ, ids))

    def recall(self, id: RequestId | None) -> Effect | None:
        while self._answers:
            self._known.update((key, (*rest,)) for key, *rest in self._answers.pop().rows)
        if id is None or id.key not in self._known:
            return None
        content, effect = self._known[id.key]
        id.require_content(content)
        return Effect.FromString(effect)

    def remember(
        self, id: RequestId | None, effect: Effect | None = None, *, for_good: bool = False
    ) -> None:
        if id is not None:
            stored = b"" if effect is None else effect.SerializeToString()
            self._known[id.key] = (id.content, stored)
            forget_at = None if for_good else self.now + DAY
            self._session.insert(
                requests,
                {"key": id.key, "content": id.content, "effect": stored, "forget_at": forget_at},
            )

    def expire(self, limit: int) -> bool:
        """Forgets up to `limit` ids whose time is over. Returns whether there were any."""
        if found := self._session.ask(_COUNT_EXPIRED, now=self.now, size=limit).scalar:
            self._session.write(_DELETE_EXPIRED, now=self.now, size=limit)
        return bool(found)
