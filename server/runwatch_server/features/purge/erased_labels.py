"""Works out, for a purge, which labels only erased work has, and where they are left."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any
from urllib.parse import unquote

from sqlalchemy import bindparam, select, text

from runwatch_server.common import bounds
from runwatch_server.common.selection import Owner, Scope, Selection
from runwatch_server.common.times import EARLIEST, LATEST
from runwatch_server.features.purge.labels import PLAIN, Label, Labelled
from runwatch_server.features.purge.tables import erasures
from runwatch_server.features.usage import index, queries
from runwatch_server.features.usage.tables import usage
from runwatch_server.kernel.records import filters
from runwatch_server.kernel.records.search import Search
from runwatch_server.kernel.records.tallies import read_tally
from runwatch_server.kernel.store import PausingRead
from runwatch_server.sql.prepared import Prepared, among, collect, having, json_text, unindexed
from runwatch_server.sql.session import Session

_ROWS = 200
_SEARCHES_A_SLICE = 50
# A round takes on about this many labels, which bounds its memory.
_LABELS_A_ROUND = 200_000

BY_SEQS = Prepared(select(*usage.c[Labelled._fields]).where(among(usage.c.seq, "seqs")))
_kept, _tag = (*index.IN_WINDOW, ~usage.c.erased), json_text(usage.c.tags, "key")
_KEPT = [
    (kind, Prepared(select(one).where(*_kept, among(unindexed(one), "values")).group_by(text("1"))))
    for kind, one in [*((kind, usage.c[column]) for column, kind in PLAIN.items()), ("tag", _tag)]
]
_ANY_WITH_TAG = Prepared(select(usage.c.seq).where(*_kept, _tag.is_not(None)).limit(1))
_KEPT_SEQS = Prepared(select(collect(usage.c.seq)).where(*_kept))
_ERASED = index.marked(usage.c.erased, *usage.c[Labelled._fields], size=_ROWS)
_PENDING = Prepared(
    select(erasures.c.seq, erasures.c.labels)
    .where(*having(erasures, *Scope._fields), erasures.c.seq > bindparam("after"))
    .order_by(erasures.c.seq)
    .limit(_ROWS)
)

Item = tuple[int, int, str]


class ErasedLabels(PausingRead):
    """One round of the search.

    An operation is marked as erased before this looks at it, so of two purges that race to erase
    the last work with some label, at least one finds that label unused.
    """

    def __init__(self, scope: Scope, also: Iterable[Label] = ()) -> None:
        # The rows of `erasures` that this round deals with.
        self.seqs: list[int] = []
        self.unused = set(also)
        self._scope = scope

    def _work(self) -> Iterator[None]:
        yield from self._gather()
        if self.unused and not read_erased(self._session, self._scope, 0):
            # Nothing in usage needs a pseudonym, and only groups are named elsewhere.
            self.unused = {label for label in self.unused if label.kind == "group_id"}
        yield from self._drop_those_of_operations()
        yield from self._drop_those_in_usage()

    def _gather(self) -> Iterator[None]:
        while len(self.unused) < _LABELS_A_ROUND and len(self.seqs) < _LABELS_A_ROUND:
            after = self.seqs[-1] if self.seqs else 0
            rows = self._session.read(_PENDING, **self._scope._asdict(), after=after)
            if not (seqs := [seq for seq, _ in rows]):
                return
            self.seqs += seqs
            labels = [Label(*label) for _, stored in rows for label in json.loads(stored)]
            for row in self._session.read(BY_SEQS, seqs=seqs):
                labels += Labelled.of_row(row).labels()
            self.unused.update(label for label in labels if label.is_private)
            for labels in self._spend_keys(seqs):
                self.unused.update(label for label in labels if label.is_private)
                yield

    def _drop_those_of_operations(self) -> Iterator[None]:
        within = Selection.of_group(self._scope, "")
        ids = iter([label.value for label in self.unused if label.kind == "id"])
        while some := frozenset(islice(ids, bounds.BATCH_ITEMS)):
            found = filters.with_ids(self._session, replace(within, ids=some), "id")
            self.unused -= {Label("id", id) for id in found}
            yield
        wanted = [(label, one) for label in self.unused if (one := _selection(within, label))]
        for count, (label, selection) in enumerate(wanted, 1):
            search = Search(selection, 0)
            while not (found := search.advance(self._session, 8)) and not search.finished:
                yield
            if found:
                self.unused.remove(label)
            if count % _SEARCHES_A_SLICE == 0:
                yield

    def _drop_those_in_usage(self) -> Iterator[None]:
        """Only usage knows the spend keys, and the labels of what retention has deleted."""
        tally = read_tally(self._session, Owner("", *self._scope))
        unsure = self.unused.copy()
        if not (tally and tally.expired_through):
            unsure = {label for label in unsure if label.kind in ("spend_key", "tag_key")}
        windows = index.Windows(self._scope, EARLIEST, LATEST)
        while unsure and not windows.finished:
            for used in self._used(windows.advance(self._session), unsure.copy()):
                unsure -= used
                self.unused -= used
                yield

    def _used(self, window: dict[str, Any], labels: set[Label]) -> Iterator[set[Label]]:
        """Yields those of the labels that a window's work has, unless that is erased."""
        values: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        for kind, value, key in labels:
            values[kind, value if kind == "tag_key" else key].append(value)
        for (kind, key), wanted in values.items():
            if kind == "tag_key":
                found = wanted if self._session.read(_ANY_WITH_TAG, **window, key=key) else []
            elif kind != "spend_key":
                asked = [
                    self._session.ask(query, **window, key=key, values=wanted)
                    for its_kind, query in _KEPT
                    if its_kind == kind
                ]
                found = [value for answer in asked for (value,) in answer.rows]
            else:
                continue
            yield {Label(kind, value, key if kind == "tag" else "") for value in found}
        if missing := {label for label in labels if label.kind == "spend_key"}:
            seqs = sorted(self._session.ask(_KEPT_SEQS, **window).collected)
            for first in range(0, len(seqs), _ROWS):
                for spent in self._spend_keys(seqs[first : first + _ROWS]):
                    yield set(spent)
                    if not (missing := missing.difference(spent)):
                        return

    def _spend_keys(self, seqs: list[int]) -> Iterator[list[Label]]:
        after: Item | None = (0, 0, "")
        while after:
            items, after = read_items(self._session, seqs, after)
            yield [Label("spend_key", key) for key in {key for *_, key in items}]


def read_erased(session: Session, scope: Scope, after: int) -> list[Labelled]:
    return list(map(Labelled.of_row, session.read(_ERASED, **scope._asdict(), seq=after)))


def read_items(
    session: Session, seqs: Sequence[int], after: Item
) -> tuple[list[Item], Item | None]:
    """Returns some items' places and spend keys, and the item to go on after, if any."""
    rows = session.read(queries.ITEMS, seqs=list(seqs), seq=after[0], number=after[1])
    items = [(seq, number, key) for seq, number, _, _, key, *_ in rows]
    return items, items[-1] if len(items) == queries.ITEMS_AT_ONCE else None


def _selection(within: Selection, label: Label) -> Selection | None:
    match label.kind:
        case "name":
            return replace(within, names=frozenset({label.value}))
        case "group_id":
            return replace(within, group_id=label.value)
        case "tag":
            return replace(within, tags=frozenset({(unquote(label.key), label.value)}))
    return None
