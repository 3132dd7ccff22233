"""Builds a Filter from the clients' keyword arguments."""

from collections.abc import Mapping
from datetime import datetime

from runwatch._values.empty import optional_text, optional_texts, refuse_empty
from runwatch._values.relatives import Work, id_of
from runwatch._values.scalars import Several, several, to_tags, to_timestamp
from runwatch.shared.enums import KINDS, STATES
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
    parent: Work | None = None,
    root: Work | None = None,
    roots_only: bool = False,
    read_only: bool = False,
) -> Filter | None:
    """Returns None for an empty list of ids, which on the wire would select everything.

    An empty text is refused. So is any other empty list or dict, unless the call is `read_only`,
    for which that is as if left out.
    """
    lists = {
        field: optional_texts(items, field)
        for field, items in (("kinds", kinds), ("states", states), ("names", names))
    }
    wanted_tags = to_tags(tags)
    if not read_only:
        for field, items in (*lists.items(), ("tags", wanted_tags)):
            refuse_empty(items, field)
    filter = Filter(
        ids=several(ids, "ids"),
        kinds=[KINDS.number(kind, "kinds") for kind in lists["kinds"] or ()],
        states=[STATES.number(state, "states") for state in lists["states"] or ()],
        names=lists["names"],
        group_id=optional_text(group, "group"),
        tags=wanted_tags,
        done=done,
        ended_after=to_timestamp(ended_after, "ended_after"),
        ended_before=to_timestamp(ended_before, "ended_before"),
        account=optional_text(account, "account"),
        parent_id=id_of(parent, "parent"),
        root_id=id_of(root, "root"),
        roots_only=roots_only,
    )
    return filter if ids is None or filter.ids else None
