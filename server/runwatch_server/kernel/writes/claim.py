"""A claim, from the search for work to the token that it gives out."""

import secrets
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

from runwatch.shared.errors import ClaimLost, WrongState
from runwatch.v1.worker_service_pb2 import ClaimResponse
from runwatch_server import lifecycle
from runwatch_server.common import bounds
from runwatch_server.common.access import SERVER, Actor
from runwatch_server.common.record_pb2 import Effect
from runwatch_server.common.selection import Key, Owner, Selection
from runwatch_server.kernel.gates import Gate, rank_of, seq_of
from runwatch_server.kernel.idempotency import RequestId
from runwatch_server.kernel.interface import Gatekeeper
from runwatch_server.kernel.queue import entries
from runwatch_server.kernel.queue.candidates import (
    SPARE_CANDIDATES,
    AskedCandidates,
    Candidates,
    QueueSearch,
)
from runwatch_server.kernel.queue.rotation import Rotation
from runwatch_server.kernel.queue.search import read_named
from runwatch_server.kernel.records import filters
from runwatch_server.kernel.records.rows import Row
from runwatch_server.kernel.records.workers import Listing
from runwatch_server.kernel.store import Store
from runwatch_server.kernel.transaction import Transaction
from runwatch_server.kernel.write import Postponed, Write
from runwatch_server.lifecycle import claims
from runwatch_server.sql.scans import Window
from runwatch_server.sql.session import Answer, Session


class LeaseTerms(NamedTuple):
    worker: str
    length: int
    confirm: bool = False
    listing: Listing | None = None
    # The numbers of the caller's session and of this call in it, or 0.
    session: int = 0
    call: int = 0
    by_create: bool = False

    @property
    def content(self) -> tuple[str, ...]:
        """What a repeated request must match. Stored digests have `confirm` only if it is set."""
        return (self.worker, str(self.length), *(["confirm"] if self.confirm else []))


@dataclass(frozen=True, slots=True)
class ClaimTerms:
    """What a Claim or a BatchClaim asks for."""

    selection: Selection
    lease: LeaseTerms
    actor: Actor = SERVER
    request_id: RequestId | None = None
    count: int = 1


class Outcome(Enum):
    CLAIMED = auto()
    NO_WORK = auto()
    # The claim names one operation, and a limit blocks that.
    BLOCKED = auto()
    # There may be work further back in the queue than the writer scans.
    SEARCH = auto()
    # The transaction had no room to finish, so the same write would get further.
    REPEAT = auto()


class ClaimResult(NamedTuple):
    outcome: Outcome
    claims: list[ClaimResponse]
    # With BLOCKED, these are the gate and the rank of the operation that waits there.
    blocked_at: tuple[Gate, int] | None = None
    # A claim that waits must come back within this time, to renew what is kept for it.
    renew_within: int | None = None


async def look_for_work(
    store: Store, terms: ClaimTerms, size: int, begun: Awaitable[ClaimResult] | None = None
) -> ClaimResult:
    """Claims what can be claimed now. The outcome is CLAIMED, NO_WORK or BLOCKED.

    `begun` is its first write, if that has been submitted already.
    """
    candidates: Candidates | None = None
    while True:
        result, begun = await (begun or store.write(ClaimNext(terms, candidates), size)), None
        if result.outcome not in (Outcome.SEARCH, Outcome.REPEAT):
            return result
        if terms.selection.ids is None:
            search = QueueSearch(terms.selection, store.parts.gatekeeper, store.now(), terms.count)
            await store.read_in_slices(search)
            if not (candidates := search.candidates) and result.outcome is Outcome.SEARCH:
                return result._replace(outcome=Outcome.NO_WORK)


class _Questions(NamedTuple):
    """The questions about the head of the queue, which are sent together."""

    candidates: AskedCandidates
    waiting: Callable[[Transaction], list[int]]


class ClaimNext(Write[ClaimResult]):
    """Claims the first that it can of the candidates, or else of the head of the queue."""

    def __init__(self, terms: ClaimTerms, candidates: Candidates | None = None) -> None:
        self.request_id = terms.request_id
        self.sessions = [terms.lease.session] if terms.lease.call else []
        self._scopes = filters.named_scopes(terms.selection)
        self.scopes = self._scopes or ()
        self._terms, self._candidates = terms, candidates
        # What was asked along with the lock: when delayed work is next due, and the head.
        self._ahead: tuple[Answer, _Questions] | None = None

    @property
    def commands(self) -> int:
        """A claim runs queries of its own, where most commands share the batch's."""
        return 3 + self._terms.count

    def ask_ahead(self, session: Session, gatekeeper: Gatekeeper) -> bool:
        if not self._candidates and self._terms.selection.ids is None:
            self._ahead = session.ask(entries.NEXT_DUE), self._ask_for_head(session, gatekeeper)
        return self._ahead is not None

    def run(self, tx: Transaction) -> ClaimResult:
        terms, ahead, self._ahead = self._terms, self._ahead, None
        if (effect := tx.idempotency.recall(terms.request_id)) is not None:
            return ClaimResult(Outcome.CLAIMED, _recall_all(tx, effect))
        require_unsettled(tx, terms.lease)
        tx.workers.add(terms.lease.listing, tx.now)

        # Each way of finding candidates also gives the result for when none can be taken.
        if self._candidates:
            found, result = self._candidates, ClaimResult(Outcome.SEARCH, [])
        elif ahead and not tx.queue.changes and (ahead[0].scalar or tx.now + 1) > tx.now:
            found, result = self._find_at_head(tx, ahead[1], released=True)
        else:
            tx.count(0, tx.queue.release_due() // 10)
            if terms.selection.ids is None:
                found, result = self._find_at_head(tx, None, released=tx.queue.all_released)
            else:
                found, result = self._find_named(tx)

        tx.gatekeeper.expect([head.subqueue.gate for head in found.heads])
        is_open = partial(tx.gatekeeper.is_open, now=tx.now)
        rotation = Rotation(tx.session, tx.queue, found, is_open, fresh=not self._candidates)
        taken, blocked_at = self._take(tx, rotation)
        if taken:
            tokens = [claim.claim_token for claim in taken]
            tx.idempotency.remember(terms.request_id, Effect(claim_tokens=tokens))
            return ClaimResult(Outcome.CLAIMED, taken)
        if found and tx.full:
            return result._replace(outcome=Outcome.REPEAT)
        if result.outcome is Outcome.NO_WORK and not rotation.is_complete:
            return result._replace(outcome=Outcome.SEARCH)
        return self._blocked(result, blocked_at)

    def _find_at_head(
        self, tx: Transaction, ahead: _Questions | None, *, released: bool
    ) -> tuple[Candidates, ClaimResult]:
        """`released` says that all the work that has fallen due is in the claim's way."""
        group_id = self._terms.selection.group_id
        if group_id and self._scopes:
            gates = [Gate.of_owner(Owner(group_id, *scope)) for scope in self._scopes]
            if not any(tx.gatekeeper.is_open(gate, tx.now) for gate in gates):
                return Candidates(Window([], None)), ClaimResult(Outcome.NO_WORK, [])
        asked, waiting = ahead or self._ask_for_head(tx.session, tx.gatekeeper)
        changes = tx.queue.changes
        renew_within = tx.gatekeeper.attend_to(tx, waiting(tx), named=False)
        if tx.queue.changes != changes:
            asked = self._ask_for_candidates(tx.session, tx.gatekeeper)
        outcome = Outcome.NO_WORK if released else Outcome.REPEAT
        return asked.read(), ClaimResult(outcome, [], None, renew_within)

    def _find_named(self, tx: Transaction) -> tuple[Candidates, ClaimResult]:
        """A claim by id takes no turn. It also renews the reservations of what it names."""
        gatekeeper, renewals = tx.gatekeeper, []
        named = read_named(tx.session, self._terms.selection)
        gatekeeper.expect([entry.gate for entry in named if entry.gate])
        for row in tx.rows([seq_of(entry.rank) for entry in named if entry.reserved]):
            if row.record.HasField("reservation"):
                tx.apply(row, lifecycle.Reserve())
                renewals.append(row.record.reservation.lease)
        gated = [seq_of(entry.rank) for entry in named if entry.gate]
        if kept_for := gatekeeper.attend_to(tx, gated, named=True):
            renewals.append(kept_for)

        free, blocked_at = [], None
        for rank, _, _, gate in (entry for entry in named if not entry.delayed):
            if gate and (not gatekeeper.is_open(gate, tx.now) or rank > gatekeeper.last_rank(gate)):
                blocked_at = gate, rank
            else:
                free.append(rank)
        size = self._terms.count + SPARE_CANDIDATES
        complete = tx.queue.all_released and len(free) <= size
        outcome = Outcome.NO_WORK if complete else Outcome.REPEAT
        result = ClaimResult(outcome, [], None, min(renewals, default=None))
        return Candidates(Window(free[:size], None)), self._blocked(result, blocked_at)

    def _take(
        self, tx: Transaction, rotation: Rotation
    ) -> tuple[list[ClaimResponse], tuple[Gate, int] | None]:
        """Returns the claims, and where the last candidate that was blocked waits."""
        terms, room, taken, blocked_at = self._terms, bounds.PAGE_BYTES, [], None
        for row in _rows(tx, rotation, terms.count):
            reserved = row.record.HasField("reservation") and terms.selection.ids is None
            if reserved or not entries.is_due(row.record, tx.now):
                continue
            if blocked := tx.gatekeeper.blocker(row.record, tx.now):
                if not (blocked.gate and blocked.gate.is_account):
                    tx.queue.park(row)
                tx.gatekeeper.after_blocked(tx, row)
                if blocked.gate:
                    blocked_at = blocked.gate, rank_of(row.record.operation.priority, row.seq)
                continue
            taken.append(_claimed(tx, row, take(tx, row, terms.lease, terms.actor)))
            rotation.serve(row.record.operation.revision)
            room -= taken[-1].ByteSize()
            if len(taken) == terms.count or room < 0:
                break
        return taken, blocked_at

    def _blocked(self, result: ClaimResult, at: tuple[Gate, int] | None) -> ClaimResult:
        """Only a claim for one operation can wait at a gate, since others may want any."""
        if at and len(self._terms.selection.ids or ()) == 1 and result.outcome != Outcome.REPEAT:
            return result._replace(outcome=Outcome.BLOCKED, blocked_at=at)
        return result

    def _ask_for_head(self, session: Session, gatekeeper: Gatekeeper) -> _Questions:
        asked = self._ask_for_candidates(session, gatekeeper)
        return _Questions(asked, gatekeeper.ask_for_waiting(self._terms.selection))

    def _ask_for_candidates(self, session: Session, gatekeeper: Gatekeeper) -> AskedCandidates:
        selection, count = self._terms.selection, self._terms.count
        return AskedCandidates(session, selection, self._scopes, type(gatekeeper), count)


def _rows(tx: Transaction, rotation: Rotation, count: int) -> Iterator[Row]:
    """Like `tx.rows`. The first candidates are usually claimable, so only those are read ahead."""
    keys: dict[int, Key | None] = {}
    with suppress(Postponed):
        for seq in rotation:
            if seq not in keys:
                seqs = [seq, *rotation.likely(count - 1 + bool(keys) * SPARE_CANDIDATES)]
                tx.operations.expect_inputs(seqs)
                keys |= dict.fromkeys(seqs) | tx.operations.keys_by_seq(seqs)
            # Loading a row fires its due timers, which may end it.
            if (key := keys[seq]) and (row := tx.find(key, can_wait=True)):
                yield row
                if tx.full:
                    return


class AttachClaim(Write[ClaimResponse]):
    """Renews a claim that was handed on, and tells its new holder what it is about."""

    def __init__(self, token: str, key: Key | None, session: int) -> None:
        self.keys = [key] if key else []
        self._token, self._key, self._session = token, key, session

    def run(self, tx: Transaction) -> ClaimResponse:
        row = tx.find(self._key, can_wait=True) if self._key else None
        if row is None or not claims.holds(row.record, self._token):
            raise ClaimLost(
                "claim_token holds no operation: its lease ran out, it was given up, or it is "
                "not the whole token",
                field="claim_token",
            )
        if self._session:
            hand_on(tx, row, self._session)
        tx.apply(row, lifecycle.Heartbeat(self._token))
        return _claimed(tx, row, self._token)


def require_unsettled(tx: Transaction, lease: LeaseTerms) -> None:
    if lease.call and lease.call <= tx.workers.settled_call(lease.session):
        raise WrongState(
            "session.call has been settled, so it can claim nothing; use a higher number",
            field="session.call",
        )


def take(tx: Transaction, row: Row, lease: LeaseTerms, actor: Actor) -> str:
    # A heartbeat carries tokens alone, so each names its operation. No id holds a slash.
    nonce = "/".join((*row.key, secrets.token_urlsafe(16)))
    listed_as = lease.listing.number if lease.listing else 0
    holder = listed_as, lease.session, lease.call, lease.by_create
    tx.apply(
        row, lifecycle.TakeClaim(nonce, lease.worker, lease.length, lease.confirm, *holder), actor
    )
    return row.record.claim.token


def hand_on(tx: Transaction, row: Row, session: int) -> None:
    """Parts a claim from the worker that took it, so that renewals do not keep that listed."""
    listing = Listing.of_own_work(row.record.operation.holder.worker, row.key.scope)
    tx.workers.add(listing, tx.now)
    tx.apply(row, lifecycle.Reassign(session, listing.number))


def key_of(token: str) -> Key | None:
    parts = token.split("/", 4)
    return Key(*parts[:3]) if len(parts) == 4 and token.isprintable() else None


def _recall_all(tx: Transaction, effect: Effect) -> list[ClaimResponse]:
    """The claims of a repeated request that still hold. If none does, it is refused as for one."""
    # An effect that an earlier release stored has the one token.
    tokens = [*effect.claim_tokens] or [effect.claim_token]
    keys = [key for token in tokens if (key := key_of(token))]
    tx.operations.expect(keys)
    held = []
    for key, token in zip(keys, tokens, strict=True):
        if (row := tx.find(key)) and claims.holds(row.record, token):
            if row.record.claim.call:
                # Its work begins at once, so it must not be about to run out.
                tx.apply(row, lifecycle.Extend(tx.now + row.record.claim.lease))
            held.append(_claimed(tx, row, token))
    if not held:
        claims.require_held(tx.get(keys[0]).record, tokens[0])
    return held


def _claimed(tx: Transaction, row: Row, token: str) -> ClaimResponse:
    response = ClaimResponse(
        operation=tx.view(row), claim_token=token, checkpoint=tx.operations.checkpoint(row)
    )
    if row.record.HasField("trace_context"):
        response.trace_context.CopyFrom(row.record.trace_context)
    if input := tx.operations.input(row):
        response.operation.input.MergeFromString(input)
    tx.count(len(input or b"") + response.checkpoint.ByteSize())
    return response
