"""The SQL of a usage report, which depends on the shape of the request."""

from functools import lru_cache
from typing import Any, NamedTuple

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    and_,
    bindparam,
    case,
    func,
    literal_column,
    select,
    tuple_,
)

from runwatch_server.common.selection import ACCOUNT_TAG, Scope, Selection
from runwatch_server.common.times import DAY
from runwatch_server.features.usage.index import IN_WINDOW
from runwatch_server.features.usage.part import tag_key
from runwatch_server.features.usage.tables import usage, usage_items
from runwatch_server.kernel.records import filters
from runwatch_server.sql.prepared import Prepared, among, collect, json_text, unindexed

ITEMS_AT_ONCE = 2000

_seq = usage.c.seq
FIRST = Prepared(select(usage.c.first_at).order_by(_seq).limit(1))
_is_root = usage.c.root_id == literal_column("''")
_KEYS = {
    **{word: usage.c[word] for word in ("name", "kind", "account", "workspace")},
    "group": usage.c.group_id,
    "root_name": case((_is_root, usage.c.name), else_=usage.c.root_name),
}
_IN_TREE = {
    "parent_id": usage.c.parent_id == bindparam("parent_id"),
    "root_id": case((_is_root, usage.c.id), else_=usage.c.root_id) == bindparam("root_id"),
    "roots_only": bindparam("roots_only") == _is_root,
}
ITEMS = Prepared(
    select(usage_items)
    .where(among(usage_items.c.seq, "seqs"))
    .where(
        tuple_(usage_items.c.seq, usage_items.c.number)
        > tuple_(bindparam("seq"), bindparam("number"))
    )
    .order_by(usage_items.c.seq, usage_items.c.number)
    .limit(ITEMS_AT_ONCE)
)


class Statements(NamedTuple):
    # The sums, by label and day, of the rows of a window whose items all fall on one day.
    sums: Prepared
    # The seqs of the window's other rows.
    others: Prepared
    # The labels of those of some rows that match, and may have items in the period.
    labels: Prepared


def parameters(selection: Selection, labels: list[str]) -> dict[str, Any]:
    """The values that the statements need for a filter and for the words that label a row."""
    values = filters.whole(selection)
    for unused in ("tags", "tag_count", *Scope._fields):
        values.pop(unused, None)
    for place, (key, value) in enumerate(sorted(selection.tags)):
        if key == ACCOUNT_TAG:
            values["account"] = [value]
        else:
            values |= {f"key{place}": tag_key(key), f"value{place}": value}
    for place, word in enumerate(labels):
        if word.startswith("tag:"):
            values[f"label{place}"] = tag_key(word.removeprefix("tag:"))
    return values


def conditions(names: frozenset[str]) -> list[ColumnElement[bool]]:
    """The conditions for which `parameters` gave these names."""
    lists = sorted(name for name in names - _IN_TREE.keys() if name in usage.c)
    found = [among(unindexed(usage.c[name]), name) for name in lists]
    found += [condition for name, condition in _IN_TREE.items() if name in names]
    for key in sorted(name for name in names if name.startswith("key")):
        found.append(json_text(usage.c.tags, key) == bindparam(key.replace("key", "value")))
    return found


@lru_cache(maxsize=64)
def statements(names: frozenset[str], labels: tuple[str, ...], offsets: int) -> Statements:
    """`offsets` is how many offsets the zone has in the period, or 0 if days do not matter."""
    keys = [
        func.coalesce(json_text(usage.c.tags, f"label{place}"), literal_column("''"))
        if word == "tag"
        else _KEYS[word]
        for place, word in enumerate(labels)
    ]
    first_at, last_at = usage.c.first_at, usage.c.last_at
    summable = [first_at >= bindparam("summed_from"), last_at < bindparam("end")]
    day: ColumnElement[int] = literal_column("0 + 0")
    if offsets:
        day = _day(first_at, offsets)
        summable.append(day == _day(last_at, offsets))
    window = [*IN_WINDOW, *conditions(names)]
    sums = [func.sum(usage.c[name]) for name in ("cost_high", "cost_middle", "cost_low", "points")]
    overlaps = first_at < bindparam("last"), last_at >= bindparam("first")
    # Positions, unlike repeated expressions, are seen to be the same whatever their parameters.
    positions: list[ColumnElement[int]] = [
        literal_column(str(place + 1)) for place in range(len(keys) + 1)
    ]
    return Statements(
        sums=Prepared(
            select(*keys, day, func.count(), *sums).where(*window, *summable).group_by(*positions)
        ),
        others=Prepared(select(collect(_seq)).where(*window, ~and_(*summable))),
        labels=Prepared(
            select(_seq, *keys).where(among(_seq, "seqs"), *overlaps, *conditions(names))
        ),
    )


def _day(time: ColumnElement[int], offsets: int) -> ColumnElement[int]:
    def given(name: str) -> ColumnElement[int]:
        return bindparam(name, type_=BigInteger)

    changes = [(time >= given(f"from{n}"), given(f"offset{n}")) for n in range(offsets - 1, 0, -1)]
    offset = case(*changes, else_=given("offset0")) if changes else given("offset0")
    return (time + offset).self_group().op("/")(literal_column(str(DAY)))
