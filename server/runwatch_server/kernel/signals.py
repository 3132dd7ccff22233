"""The signals part of a transaction: news that makes no event, for those who wait on any replica.

A signal is only the name of a channel. It tells a waiter to look again.
"""

import json

from sqlalchemy import bindparam, select

from runwatch_server.common.selection import Scope
from runwatch_server.kernel.tables import signals
from runwatch_server.sql.prepared import Prepared, insert_into
from runwatch_server.sql.session import Session

# Work has become claimable somewhere, without an event.
ANY_QUEUE = "queue"
# Some group has been given other limits, or has been closed.
ANY_GROUP = "group"

# A replica that has missed more rows than are kept wakes every waiter instead.
_KEPT = 256

_INSERT = insert_into(signals)
_TRIM = Prepared(signals.delete().where(signals.c.number <= bindparam("through")))
_FOLLOWING = Prepared(
    select(signals)
    .where(signals.c.number > bindparam("after"))
    .order_by(signals.c.number)
    .limit(2 * _KEPT)
)


def queue_channel(scope: Scope) -> str:
    return "/".join(("queue", *scope))


def group_channel(scope: Scope, group_id: str) -> str:
    return "/".join(("group", *scope, group_id))


def output_channel(seq: int) -> str:
    return f"output/{seq}"


def read_signals(session: Session, after: int) -> list[tuple[int, list[str]]]:
    rows = session.read(_FOLLOWING, after=after)
    return [(number, json.loads(channels)) for number, channels in rows]


class Signals:
    def __init__(self, session: Session, number: int, *, shared: bool) -> None:
        self.raised: set[str] = set()
        self.number = number
        self._session = session
        self._shared = shared

    def send(self, *channels: str) -> None:
        self.raised.update(channels)

    def forget_earlier(self) -> None:
        """Deletes the stored signals, which name groups. Their successor shows what was missed."""
        self._session.write(_TRIM, through=self.number)
        self.send(ANY_GROUP)

    def flush(self) -> None:
        """Stores the signals for other replicas. This server's own waiters get them directly."""
        if self.raised and self._shared:
            self.number += 1
            self._session.write(_INSERT, number=self.number, channels=json.dumps([*self.raised]))
            if self.number % _KEPT == 0:
                self._session.write(_TRIM, through=self.number - _KEPT)
