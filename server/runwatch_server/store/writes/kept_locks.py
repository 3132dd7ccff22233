"""What a claim does for the work that it passes over because that needs several locks."""

from collections.abc import Sequence
from itertools import islice

from runwatch_server.common.selection import Scope, Selection
from runwatch_server.store.parts import queue
from runwatch_server.store.parts.gates import Gate, rank_of, seq_of
from runwatch_server.store.parts.limits import Limits
from runwatch_server.store.parts.rows import Row
from runwatch_server.store.reads import filters
from runwatch_server.store.reads.lanes import AskedWindow, Lead, Walk
from runwatch_server.store.reads.search import within
from runwatch_server.store.session import Session
from runwatch_server.store.tables import lock_requests
from runwatch_server.store.transaction import Transaction

# A claim reads this many requests for locks, and loads this many of their operations.
_REQUESTS, _OPERATIONS = 128, 16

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
    requests = tx.limits.requests.read(seqs, tx.now) if seqs else []
    stale = [request for request in requests if not request.fresh]
    tx.limits.expect([gate for request in stale for gate in request.locks])
    # This is lazy, since locks that are kept for one spare those behind it the same.
    wanting = (rank for rank, locks, _ in stale if _would_gain(tx.limits, rank, locks, tx.now))
    for rank in islice(wanting, _OPERATIONS):
        row = next(tx.rows([seq_of(rank)]), None)
        if row and (named or not row.record.HasField("reservation")):
            keep_locks_for(tx, row)
        if tx.full:
            break
    return bool(requests)


def keep_locks_for(tx: Transaction, row: Row) -> None:
    operation, limits = row.record.operation, tx.limits
    if len(operation.locks) < 2 or not queue.is_due(row.record, tx.now):
        return
    if operation.group_id and not limits.is_open(Gate.of_group(row.group_key), tx.now):
        return
    locks = Gate.of_locks(operation.scope, operation.locks)
    if _would_gain(limits, rank_of(operation.priority, row.seq), locks, tx.now):
        tx.queue.keep_locks(row)


def _would_gain(limits: Limits, rank: int, locks: list[Gate], now: int) -> bool:
    """Whether one of the locks blocks it, and not all are kept for earlier work already."""
    kept = [limits.last_rank(gate) < rank for gate in locks]
    held = any(not limits.is_open(gate, now) for gate in locks)
    return (held or any(kept)) and not all(kept)
