"""Says what a listed worker takes and how busy it is. The dashboard's lib/workers.js does too."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from runwatch.shared.enums import KINDS
from runwatch.v1.operation_pb2 import STATE_QUEUED, Filter, Operation
from runwatch.v1.worker_service_pb2 import Worker

_MOST_CHOICES = 3
_LONGEST_WORD = 60


class Condition(NamedTuple):
    """One thing that a filter asks of work, besides its name."""

    words: str
    is_met: Callable[[Operation], bool]


def quoted(word: str) -> str:
    return f"`{word[:_LONGEST_WORD]}{'…' * (len(word) > _LONGEST_WORD)}`"


def choices(words: Sequence[str]) -> str:
    """Formats the first few as in `a, b or c`, and counts the rest."""
    rest = len(words) - _MOST_CHOICES
    *first, last = [*words[:_MOST_CHOICES], f"{rest:,} more"] if rest > 0 else words
    return f"{', '.join(first)} or {last}" if first else last


def _kinds(filter: Filter) -> str:
    return " or ".join(str(KINDS.word(kind)) for kind in filter.kinds)


def _labels(filter: Filter, quote: Callable[[str], str]) -> Iterator[Condition]:
    if filter.ids:
        ids = choices([quote(id) for id in filter.ids])
        yield Condition(f"with the id {ids}", lambda work: work.id in filter.ids)
    if group := filter.group_id:
        yield Condition(f"in the group {quote(group)}", lambda work: work.group_id == group)
    for key, value in sorted(filter.tags.items()):
        yield _tag(key, value, quote)
    if account := filter.account:
        yield Condition(f"of the account {quote(account)}", lambda work: work.account == account)
    if parent := filter.parent_id:
        yield Condition(f"with the parent {quote(parent)}", lambda work: work.parent_id == parent)
    if root := filter.root_id:
        words = f"in the tree of {quote(root)}"
        yield Condition(words, lambda work: (work.root_id or work.id) == root)
    if filter.roots_only:
        yield Condition("with no parent", lambda work: not work.parent_id)
    if filter.done or (filter.states and STATE_QUEUED not in filter.states):
        yield Condition("when it is not queued", lambda work: False)


def _tag(key: str, value: str, quote: Callable[[str], str]) -> Condition:
    words = f"with the tag {quote(f'{key}={value}')}"
    return Condition(words, lambda work: work.tags.get(key) == value)


def unmet(filter: Filter, operation: Operation) -> list[str]:
    """Says what the filter asks for that the operation lacks, apart from its name."""
    is_kind = not filter.kinds or operation.kind in filter.kinds
    lacking = [words for words, is_met in _labels(filter, quoted) if not is_met(operation)]
    return lacking if is_kind else [f"as a {_kinds(filter)}", *lacking]


def asks_for(worker: Worker, operation: Operation) -> bool:
    names = worker.filter.names
    is_named = not names or operation.name in names
    return worker.HasField("filter") and is_named and not unmet(worker.filter, operation)


def takes(worker: Worker, quote: Callable[[str], str] = str) -> str:
    """Puts its filter into words, as in `any job named train in the group sweep-7`."""
    if not worker.HasField("filter"):
        return "only its own work"
    filter = worker.filter
    work, names = f"any {_kinds(filter) or 'work'}", " or ".join(map(quote, filter.names))
    if names:
        work = f"{work} named {names}" if filter.kinds else names
    return " ".join([work, *(condition.words for condition in _labels(filter, quote))])


def is_full(worker: Worker) -> bool:
    """Work that waits for an approval or for children has given up its place."""
    return 0 < worker.places <= worker.active - worker.waiting


def state(worker: Worker) -> str:
    if worker.draining:
        return "draining"
    if is_full(worker):
        return "full"
    return "working" if worker.active > worker.waiting else "idle"
