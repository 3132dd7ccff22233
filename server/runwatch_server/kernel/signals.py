"""Signals: news that makes no event, for those who wait on any replica.

A signal is the name of a channel, and tells a waiter to look again. A second line may say at what.
"""

import json

from sqlalchemy import bindparam, select

from runwatch_server.common.selection import Owner, Scope
from runwatch_server.kernel.tables import signals
from runwatch_server.sql.prepared import Prepared, insert_into
from runwatch_server.sql.session import Session

# Work has become claimable somewhere, without an event.
ANY_QUEUE = "queue"
# Some group has been given other limits, or has been closed.
ANY_GROUP = "group"

# A replica that has missed more rows than are kept wakes every waiter instead.
_KEPT = 256

_TRIM = Prepared(signals.delete().where(signals.c.number <= bindparam("through")))
_FOLLOWING = Prepared(
    select(signals)
    .where(signals.c.number > bindparam("after"))
    .order_by(signals.c.number)
    .limit(2 * _KEPT)
)


def queue_channel(scope: Scope) -> str:
    return "/".join(("queue", *scope))


def owner_channel(owner: Owner) -> str:
    return "/".join(("group", *owner.scope, owner.id))


def session_channel(session: int) -> str:
    return f"session/{session}"


def notice(session: int, token: str) -> str:
    """The signal that there is news of a session's claim."""
    return f"{session_channel(session)}\n{token}"


def read_signals(session: Session, after: int) -> list[tuple[int, list[str]]]:
    rows = session.read(_FOLLOWING, after=after)
    return [(number, json.loads(channels)) for number, channels in rows]


def store(session: Session, number: int, channels: set[str]) -> None:
    session.write(insert_into(signals), number=number, channels=json.dumps([*channels]))
    if number % _KEPT == 0:
        trim(session, number - _KEPT)


def trim(session: Session, through: int) -> None:
    session.write(_TRIM, through=through)
