"""Builds a Filter from the clients' keyword arguments."""

from collections.abc import Mapping
from datetime import datetime

from runwatch._enums import KINDS, STATES
from runwatch._values import Several, several, to_tags, to_timestamp
from runwatch.v1.operation_pb2 import Filter


def select(
    ids: Several,
    kinds: Several,
    names: Several,
    group: str | None,
    tags: Mapping[str, str] | None,
    states: Several = None,
    done: bool | None = None,
    ended_after: datetime | None = None,
    ended_before: datetime | None = None,
    *,
    account: str | None = None,
) -> Filter | None:
    """Returns None for an empty list of ids, which on the wire would select everything."""
    filter = Filter(
        ids=several(ids, "ids"),
        kinds=[KINDS.number(kind, "kinds") for kind in several(kinds, "kinds")],
        states=[STATES.number(state, "states") for state in several(states, "states")],
        names=several(names, "names"),
        group_id="" if group is None else group,
        tags=to_tags(tags),
        done=done,
        ended_after=to_timestamp(ended_after, "ended_after"),
        ended_before=to_timestamp(ended_before, "ended_before"),
        account="" if account is None else account,
    )
    return filter if ids is None or filter.ids else None
