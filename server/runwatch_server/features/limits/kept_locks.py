"""What a claim does for the work that it passes over because that needs several locks."""

from collections.abc import Sequence
from itertools import islice

from runwatch_server.common.record_pb2 import GroupControl
from runwatch_server.common.selection import Scope, Selection
from runwatch_server.features.limits.lock_requests import (
    LockRequests,
    Request,
    account_gates,
    group_gates,
    kept_until,
    lock_gates,
)
from runwatch_server.features.limits.tables import lock_requests
from runwatch_server.kernel.gates import rank_of, seq_of
from runwatch_server.kernel.queue import entries
from runwatch_server.kernel.records import filters
from runwatch_server.kernel.records.rows import Row
from runwatch_server.kernel.transaction import Transaction
from runwatch_server.sql.scans import AskedWindow, Index, Scan, within
from runwatch_server.sql.session import Session

# A claim reads this many requests for locks, and loads this many of their operations.
_REQUESTS, _OPERATIONS = 128, 16
# It sets aside at most this many windows of the requests of work that a limit holds back.
_WINDOWS_SET_ASIDE = 8

_ALL = Index(lock_requests, "rank")
_BY_SCOPE = Index(lock_requests, *Scope._fields, "rank")
_BY_NAME = Index(lock_requests, *Scope._fields, "name", "rank")
_BY_GROUP = Index(lock_requests, *Scope._fields, "group_id", "rank")


def ask_for_requests(session: Session, selection: Selection) -> AskedWindow:
    if (scopes := filters.named_scopes(selection)) is None:
        return AskedWindow(session, [Scan(_ALL, [()])], 0, _REQUESTS)
    group = [selection.group_id] if selection.group_id else None
    scans = within(scopes, _BY_GROUP, group) + within(scopes, _BY_NAME, selection.names)
    return AskedWindow(session, scans or [Scan(_BY_SCOPE, scopes)], 0, _REQUESTS)


def matching_requests(
    stored: LockRequests, selection: Selection, asked: AskedWindow, tx: Transaction
) -> list[int]:
    """Returns the seqs of the first work that needs several locks and that a claim matches."""
    ranks, reach = asked.read()
    for _ in range(_WINDOWS_SET_ASIDE):
        if reach is None or not _set_aside_held_back(tx, stored, list(map(seq_of, ranks))):
            break
        ranks, reach = ask_for_requests(tx.session, selection).read()
    seqs = list(dict.fromkeys(map(seq_of, ranks)))
    return filters.matching(tx.session, seqs, filters.lifelong(selection))


def _set_aside_held_back(tx: Transaction, stored: LockRequests, seqs: list[int]) -> bool:
    """Keeps the backlog of a full group or account from hiding the requests behind it.

    Its requests are deleted, and `keep_locks_for` makes them again.
    """
    requests = stored.read(seqs, tx.now)
    tx.gatekeeper.expect([gate for request in requests for gate in request.owners])
    held_back = [seq_of(request.rank) for request in requests if _is_held_back(tx, request)]
    stored.delete(held_back)
    return bool(held_back)


def keep_locks(tx: Transaction, stored: LockRequests, seqs: Sequence[int], *, named: bool) -> bool:
    """Keeps their locks for those of a claim's matching operations that only locks block.

    Returns whether any of them needs several locks, so that a waiting claim must come back.
    """
    requests = stored.read(seqs, tx.now) if seqs else []
    stale = [request for request in requests if not request.fresh]
    tx.gatekeeper.expect([gate for one in stale for gate in one.locks + one.owners])
    # This is lazy, since locks that are kept for one spare those behind it the same.
    for request in islice((one for one in stale if _would_gain(tx, one)), _OPERATIONS):
        row = next(tx.rows([seq_of(request.rank)]), None)
        if row and (named or not row.record.HasField("reservation")):
            keep_locks_for(tx, stored, row)
        if tx.full:
            break
    return bool(requests)


def keep_locks_for(tx: Transaction, stored: LockRequests, row: Row) -> None:
    operation = row.record.operation
    if len(operation.locks) < 2 or not entries.is_due(row.record, tx.now):
        return
    locks, owners = lock_gates(operation.scope, operation.locks), group_gates(row.record)
    owners += account_gates(operation.scope, operation.account)
    request = Request(rank_of(operation.priority, row.seq), locks, owners, fresh=False)
    if (until := kept_until(operation, tx.now)) and _would_gain(tx, request):
        if group := row.group:
            tally = tx.tallies.get(group)
            tally.control = tally.control or GroupControl()
            tally.control.has_kept_locks = True
            tx.tallies.save(group)
        tx.queue.touch(stored.keep(row, until))


def _is_held_back(tx: Transaction, request: Request) -> bool:
    return not all(tx.gatekeeper.is_open(gate, tx.now) for gate in request.owners)


def _would_gain(tx: Transaction, request: Request) -> bool:
    """Whether locks alone block it, and not all of them are kept for earlier work already."""
    kept = [tx.gatekeeper.last_rank(gate) < request.rank for gate in request.locks]
    held = any(not tx.gatekeeper.is_open(gate, tx.now) for gate in request.locks)
    return (held or any(kept)) and not all(kept) and not _is_held_back(tx, request)
