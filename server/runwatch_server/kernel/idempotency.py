"""What each request_id did, so that a repeat does nothing."""

from collections.abc import Iterable
from itertools import accumulate
from typing import Generic, NamedTuple, TypeVar

from sqlalchemy import Integer, LargeBinary, Table, bindparam, cast, func, select

from runwatch.shared.errors import RequestIdReused
from runwatch_server.common.record_pb2 import Effect
from runwatch_server.common.times import DAY
from runwatch_server.kernel.tables import requests
from runwatch_server.sql.loader import Loader
from runwatch_server.sql.prepared import Given, Prepared
from runwatch_server.sql.session import Answer, Session

T = TypeVar("T")


def by_keys(table: Table, column: str) -> Prepared:
    """A query, for `Repeats`, for the rows of a table that have one of many request ids.

    JSON cannot hold bytes, so the keys are passed joined, with a list of their starts and lengths.
    """
    cuts = Given("cuts")
    start, length = (cast(cuts.text(place), Integer) for place in (0, 1))
    key = func.substr(bindparam("keys", type_=LargeBinary), start, length)
    rows = cuts.table.join(table, table.c.key == key)
    return Prepared(select(*table.c["key", "content", column]).select_from(rows))


_READ = by_keys(requests, "effect")


class RequestId(NamedTuple):
    """Two digests: of the id and its owner, and of what was asked."""

    key: bytes
    content: bytes

    def joined(self) -> bytes:
        return self.key + self.content

    def repeats(self, joined: bytes) -> bool:
        """Whether it repeats an earlier request. It refuses the same id with other content."""
        if (same_id := joined.startswith(self.key)) and joined != self.joined():
            raise _reused()
        return same_id


def _reused() -> RequestIdReused:
    return RequestIdReused(
        "request_id was used before for another request; use a new one for each",
        field="request_id",
    )


class Repeats(Generic[T]):
    """What earlier requests were answered with, in the table that a query of `by_keys` reads."""

    def __init__(self, session: Session, query: Prepared) -> None:
        def ask(keys: list[bytes]) -> Answer:
            lengths = list(map(len, keys))
            cuts = list(zip(accumulate(lengths, initial=1), lengths, strict=False))
            return session.load(query, keys=b"".join(keys), cuts=cuts)

        self._known: Loader[bytes, tuple[bytes, T]] = Loader(ask, lambda *row: (row[0], row[1:]))

    def expect(self, ids: Iterable[RequestId | None]) -> None:
        self._known.expect(id.key for id in ids if id)

    def recall(self, id: RequestId | None) -> T | None:
        if id is None or (known := self._known.get(id.key)) is None:
            return None
        if known[0] != id.content:
            raise _reused()
        return known[1]

    def remember(self, id: RequestId, answer: T) -> None:
        self._known.put(id.key, (id.content, answer))


class Idempotency:
    """The request ids that one transaction touches, which are all known at its start."""

    # The transaction's time, which is known only once it has the lock.
    now = 0

    def __init__(self, session: Session) -> None:
        self._session = session
        self._repeats: Repeats[bytes] = Repeats(session, _READ)
        self.expect = self._repeats.expect

    def recall(self, id: RequestId | None) -> Effect | None:
        effect = self._repeats.recall(id)
        return None if effect is None else Effect.FromString(effect)

    def remember(
        self, id: RequestId | None, effect: Effect | None = None, *, for_good: bool = False
    ) -> None:
        if id is not None:
            stored = b"" if effect is None else effect.SerializeToString()
            self._repeats.remember(id, stored)
            forget_at = None if for_good else self.now + DAY
            self._session.insert(
                requests,
                {"key": id.key, "content": id.content, "effect": stored, "forget_at": forget_at},
            )
