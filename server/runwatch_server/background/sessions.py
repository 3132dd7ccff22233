"""Keeps the leases of workers that do not renew them, but whose session's stream is open here."""

import asyncio
import contextlib
from typing import NamedTuple

from sqlalchemy import bindparam, select

from runwatch.shared.errors import StoreUnavailable
from runwatch_server.common.times import SECOND
from runwatch_server.feed.feed import Feed
from runwatch_server.kernel.signals import session_channel
from runwatch_server.kernel.store import Store
from runwatch_server.kernel.tables import leases
from runwatch_server.kernel.writes.maintenance import STEP
from runwatch_server.kernel.writes.sessions import extend_leases
from runwatch_server.settings import Tuning
from runwatch_server.sql.prepared import Prepared
from runwatch_server.sql.scans import LARGEST_WINDOW
from runwatch_server.sql.session import Session

_PAUSE = 0.15
# A lease is extended once it has this long left, or this share of its length if that is less. A
# worker that renews four times a lease never lets it come to that.
_MARGIN, _SHARE = 4 * SECOND, 0.6


class _Lease(NamedTuple):
    seq: int
    session: int
    length: int
    heard_at: int
    expires_at: int


_ENDING_SOON = Prepared(
    select(*leases.c[_Lease._fields])
    .where(leases.c.expires_at > bindparam("after"), leases.c.expires_at <= bindparam("through"))
    .order_by(leases.c.expires_at)
    .limit(LARGEST_WINDOW)
)


async def keep_leases(store: Store, feed: Feed, tuning: Tuning) -> None:
    while True:
        await asyncio.sleep(_PAUSE)
        if feed.channels:
            with contextlib.suppress(StoreUnavailable):
                await _extend(store, feed, int(tuning.silent_session_seconds * SECOND))


async def _extend(store: Store, feed: Feed, longest: int) -> None:
    after, now = 0, store.now()
    while window := await store.read(_read, after, now + _MARGIN):
        seqs = [
            lease.seq
            for lease in window
            if lease.expires_at - now < lease.length * _SHARE
            and lease.expires_at < lease.heard_at + lease.length + longest
            and session_channel(lease.session) in feed.channels
        ]
        for start in range(0, len(seqs), STEP):
            await store.write(extend_leases(seqs[start : start + STEP], longest))
        if len(window) < LARGEST_WINDOW:
            return
        # Leases that end together may lie on both sides of the window's end.
        after = max(window[-1].expires_at - 1, window[0].expires_at)


def _read(session: Session, after: int, through: int) -> list[_Lease]:
    return list(map(_Lease._make, session.read(_ENDING_SOON, after=after, through=through)))
