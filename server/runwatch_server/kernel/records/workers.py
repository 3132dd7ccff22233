"""Workers and their sessions within a transaction. supply.py reads them."""

from collections import Counter
from typing import NamedTuple, Self

from sqlalchemy import bindparam, case, or_, select

from runwatch.v1.worker_service_pb2 import RenewSessionRequest
from runwatch_server.common.digests import number_of
from runwatch_server.common.selection import Scope
from runwatch_server.common.times import SECOND
from runwatch_server.kernel.tables import sessions, workers
from runwatch_server.sql.loader import Loader
from runwatch_server.sql.prepared import Prepared, among, upsert
from runwatch_server.sql.session import Session

# A worker is listed for this long after it was last heard.
LISTED_FOR = 60 * SECOND

_worker = workers.c
_STATUS = ("waiting", "stopping", "draining")
_ADD = upsert(
    workers,
    lambda new: {
        **{name: new[name] for name in ("name", "workspace", "environment", "places", "demand")},
        "heard_at": new.heard_at,
        "started_at": case(
            (_worker.heard_at + LISTED_FOR < new.heard_at, new.started_at), else_=_worker.started_at
        ),
    },
    # Most claims of a busy worker leave its row alone, so one that finds no work writes nothing.
    lambda new: or_(
        _worker.heard_at + SECOND < new.heard_at,
        _worker.places != new.places,
        _worker.demand != new.demand,
    ),
)
_one = workers.update().where(_worker.number == bindparam("worker"))
_COUNT = Prepared(_one.values(active=_worker.active + bindparam("change")))
_HEAR = Prepared(
    workers.update().where(among(_worker.number, "numbers")).values(heard_at=bindparam("now"))
)
_DESCRIBE = Prepared(_one.values({name: bindparam(name) for name in ("heard_at", *_STATUS)}))
_SETTLED = Prepared(
    select(*sessions.c["number", "settled_call"]).where(among(sessions.c.number, "numbers"))
)
_SETTLE = upsert(
    sessions,
    lambda new: {"settled_call": new.settled_call, "settled_at": new.settled_at},
    lambda new: sessions.c.settled_call < new.settled_call,
)


class Listing(NamedTuple):
    """How a call's worker is listed. A session that has places is listed under its own number."""

    number: int
    name: str
    workspace: str
    environment: str
    places: int
    demand: bytes | None

    @classmethod
    def of_own_work(cls, name: str, scope: Scope) -> Self:
        """For a worker that has created its work, or has been handed it."""
        return cls(number_of(name, *scope), name, *scope, 0, None)


class Workers:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._settled: Loader[int, int] = Loader(
            lambda numbers: session.load(_SETTLED, numbers=numbers), lambda *row: row
        )
        self.expect_sessions = self._settled.expect
        self._counts: Counter[int] = Counter()
        self._heard: set[int] = set()
        self._heard_at = 0

    def add(self, listing: Listing | None, now: int) -> None:
        if listing:
            fresh = {"active": 0, "waiting": 0, "stopping": 0, "draining": False}
            self._session.write(_ADD, **listing._asdict(), **fresh, started_at=now, heard_at=now)

    def count(self, worker: int, change: int) -> None:
        """Follows the beginning or the end of a claim."""
        if worker:
            self._counts[worker] += change
            self._session.defer(self._flush, workers)

    def hear(self, worker: int, now: int) -> None:
        if worker:
            self._heard.add(worker)
            self._heard_at = now
            self._session.defer(self._flush, workers)

    def describe(self, worker: int, request: RenewSessionRequest, now: int) -> None:
        status = {name: getattr(request, name) for name in _STATUS}
        self._session.write(_DESCRIBE, worker=worker, heard_at=0 if request.gone else now, **status)

    def settled_call(self, session: int) -> int:
        return self._settled.get(session) or 0

    def settle(self, session: int, call: int, now: int) -> None:
        if call > self.settled_call(session):
            self._settled.put(session, call)
            self._session.write(_SETTLE, number=session, settled_call=call, settled_at=now)

    def _flush(self) -> None:
        counts, heard, self._counts, self._heard = self._counts, self._heard, Counter(), set()
        for worker, change in counts.items():
            if change:
                self._session.write(_COUNT, worker=worker, change=change)
        if heard:
            self._session.write(_HEAR, numbers=list(heard), now=self._heard_at)
