"""What a claim does for the work that it passes over because that needs several locks."""

from collections.abc import Sequence

from runwatch_server.common.selection import Scope, Selection
from runwatch_server.store.parts import queue
from runwatch_server.store.parts.gates import Gate, seq_of
from runwatch_server.store.parts.rows import Row
from runwatch_server.store.reads import filters
from runwatch_server.store.reads.lanes import AskedWindow, Lead, Walk
from runwatch_server.store.reads.search import within
from runwatch_server.store.session import Session
from runwatch_server.store.tables import lock_requests
from runwatch_server.store.transaction import Transaction

# A claim reads this many requests for locks, and loads this many of their operations.
_REQUESTS, _OPERATIONS = 256, 16

_ALL = Walk(lock_requests, "rank")
_BY_SCOPE = Walk(lock_requests, *Scope._fields, "rank")
_BY_NAME = Walk(lock_requests, *Scope._fields, "name", "rank")


def ask_for_requests(
    session: Session, selection: Selection, scopes: list[Scope] | None
) -> AskedWindow:
    if scopes is None:
        leads = [Lead(_ALL, [()])]
    else:
        leads = within(scopes, _BY_NAME, selection.names) or [Lead(_BY_SCOPE, scopes)]
    return AskedWindow(session, leads, 0, _REQUESTS)


def matching_requests(tx: Transaction, selection: Selection, asked: AskedWindow) -> list[int]:
    seqs = list(dict.fromkeys(map(seq_of, asked.read().positions)))
    return filters.matching(tx.session, seqs, filters.lifelong(selection))


def keep_locks(tx: Transaction, seqs: Sequence[int], *, named: bool) -> bool:
    """Keeps their locks for those of a claim's matching operations that only locks block.

    Returns whether any of them needs several locks, so that a waiting claim must come back.
    """
    stale = tx.limits.requests.staleness(seqs, tx.now) if seqs else {}
    for row in tx.rows([seq for seq in seqs if stale.get(seq)][:_OPERATIONS]):
        if named or not row.record.HasField("reservation"):
            keep_locks_for(tx, row)
    return bool(stale)


def keep_locks_for(tx: Transaction, row: Row) -> bool:
    record, limits = row.record, tx.limits
    if len(record.operation.locks) < 2 or not queue.is_due(record, tx.now):
        return False
    if row.group_key.group_id and not limits.is_open(Gate.of_group(row.group_key), tx.now):
        return False
    if blocked := bool(limits.blocker(record, tx.now)):
        tx.queue.keep_locks(row)
    return blocked
