"""Claim, and the claim tokens that it gives out."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from runwatch._errors import ClaimLost
from runwatch.v1.worker_service_pb2 import ClaimResponse
from runwatch_server import lifecycle
from runwatch_server.common import bounds
from runwatch_server.common.record_pb2 import Effect
from runwatch_server.common.selection import Key, Selection, TallyKey
from runwatch_server.lifecycle import claims
from runwatch_server.store.parts import queue
from runwatch_server.store.parts.gates import Gate, rank_of, seq_of
from runwatch_server.store.parts.idempotency import RequestId
from runwatch_server.store.parts.lock_requests import KEPT_FOR
from runwatch_server.store.parts.rows import Row
from runwatch_server.store.reads import filters
from runwatch_server.store.reads.lanes import AskedWindow
from runwatch_server.store.reads.queue_search import QueueWindow, read_named
from runwatch_server.store.session import Answer, Session
from runwatch_server.store.transaction import Transaction
from runwatch_server.store.write_queue import Write
from runwatch_server.store.writes import kept_locks

# The writer looks at this many rows beyond those wanted, and leaves a longer search to a reader.
_GLANCE = 15


class LeaseTerms(NamedTuple):
    worker: str
    length: int
    confirm: bool = False

    @property
    def content(self) -> tuple[str, ...]:
        """What a repeated request must match. Stored digests have `confirm` only if it is set."""
        return (self.worker, str(self.length), *(["confirm"] if self.confirm else []))


@dataclass(frozen=True, slots=True)
class ClaimTerms:
    """What a Claim or a BatchClaim asks for."""

    selection: Selection
    lease: LeaseTerms
    actor: str = ""
    request_id: RequestId | None = None
    count: int = 1


@dataclass(slots=True)
class Claimed:
    claims: list[ClaimResponse] = field(default_factory=list)
    # If there are none: whether that answer stands, or there may be work that this did not get to.
    conclusive: bool = True
    # Running the same write again would get further.
    again: bool = False
    # If the claim names one operation and a limit blocks it: the gate, and that operation's rank.
    waits_at: tuple[Gate, int] | None = None
    # How soon the first of the reservations and kept locks that it has renewed would run out.
    renewed_for: int | None = None

    def note_renewal(self, length: int) -> None:
        self.renewed_for = min(self.renewed_for or length, length)


class _Questions(NamedTuple):
    next_due: Answer
    window: QueueWindow
    lock_requests: AskedWindow


class ClaimNext(Write[Claimed]):
    """Claims the first that it can of the candidates, or else of the head of the queue."""

    def __init__(self, terms: ClaimTerms, candidates: Sequence[int] = ()) -> None:
        self.request_ids = [terms.request_id] if terms.request_id else []
        self._scopes = filters.named_scopes(terms.selection)
        self.scopes = self._scopes or ()
        self._terms, self._candidates = terms, candidates
        self._ahead: _Questions | None = None

    @property
    def commands(self) -> int:
        """A claim runs queries of its own, where most commands share the batch's."""
        return 3 + self._terms.count

    def ask_ahead(self, session: Session) -> bool:
        if not self._candidates and self._terms.selection.ids is None:
            next_due = session.ask(queue.NEXT_DUE)
            self._ahead = _Questions(next_due, self._window(session), self._requests(session))
        return self._ahead is not None

    def run(self, tx: Transaction) -> Claimed:
        terms, ahead, self._ahead = self._terms, self._ahead, None
        if (effect := tx.idempotency.recall(terms.request_id)) is not None:
            return Claimed(_recall_all(tx, effect))
        claimed = Claimed(conclusive=False)
        seqs = self._candidates or self._find(tx, claimed, ahead)
        # The first will mostly do, so the others are read only if they do not.
        for part in (seqs[: terms.count], seqs[terms.count :]):
            if part and not claimed.claims:
                self._take_from(tx, part, claimed)
        if claimed.claims:
            tokens = [claim.claim_token for claim in claimed.claims]
            tx.idempotency.remember(terms.request_id, Effect(claim_tokens=tokens))
        elif seqs and tx.full:
            claimed.conclusive, claimed.again = False, True
        return claimed

    def _requests(self, session: Session) -> AskedWindow:
        return kept_locks.ask_for_requests(session, self._terms.selection)

    def _window(self, session: Session) -> QueueWindow:
        size = _GLANCE + self._terms.count
        return QueueWindow(session, self._terms.selection, self._scopes, 0, size, every_lead=False)

    def _find(self, tx: Transaction, claimed: Claimed, ahead: _Questions | None) -> Sequence[int]:
        selection = self._terms.selection
        if (
            not ahead
            or tx.queue.changed
            or tx.limits.moved
            or (ahead.next_due.scalar or tx.now + 1) <= tx.now
        ):
            tx.count(0, tx.queue.release_due() // 10)
            claimed.again, ahead = not tx.queue.all_released, None
            tx.show_changes()
        if selection.ids is not None:
            return self._find_named(tx, claimed)
        if selection.group_id and self._scopes:
            gates = [Gate.of_group(TallyKey(selection.group_id, *scope)) for scope in self._scopes]
            if not any(tx.limits.is_open(gate, tx.now) for gate in gates):
                claimed.conclusive = True
                return []
        if ahead:
            window, requests = ahead.window, ahead.lock_requests
        else:
            window, requests = self._window(tx.session), self._requests(tx.session)
        self._keep_locks(tx, kept_locks.matching_requests(tx, selection, requests), claimed)
        if tx.limits.moved:
            tx.show_changes()
            window = self._window(tx.session)
        seqs, reach = window.read()
        claimed.conclusive = reach is None and not claimed.again
        return seqs

    def _keep_locks(self, tx: Transaction, seqs: list[int], claimed: Claimed) -> None:
        if kept_locks.keep_locks(tx, seqs, named=self._terms.selection.ids is not None):
            claimed.note_renewal(KEPT_FOR)

    def _find_named(self, tx: Transaction, claimed: Claimed) -> list[int]:
        entries = read_named(tx.session, self._terms.selection)
        tx.limits.expect([entry.gate for entry in entries if entry.gate])
        for row in tx.rows([seq_of(entry.rank) for entry in entries if entry.reserved]):
            if row.record.HasField("reservation"):
                tx.apply(row, lifecycle.Reserve())
                claimed.note_renewal(row.record.reservation.lease)
        self._keep_locks(tx, [seq_of(entry.rank) for entry in entries if entry.gate], claimed)
        free = []
        for entry in entries:
            gate = None if entry.delayed else entry.gate
            if gate and not (
                tx.limits.is_open(gate, tx.now) and entry.rank <= tx.limits.last_rank(gate)
            ):
                if len(self._terms.selection.ids or ()) == 1:
                    claimed.waits_at = gate, entry.rank
            elif not entry.delayed:
                free.append(seq_of(entry.rank))
        size = _GLANCE + self._terms.count
        claimed.again |= len(free) > size
        claimed.conclusive = not claimed.again
        return free[:size]

    def _take_from(self, tx: Transaction, seqs: Sequence[int], claimed: Claimed) -> None:
        terms, room = self._terms, bounds.PAGE_BYTES
        tx.operations.expect_inputs(seqs)
        # Loading a row fires its due timers, which may end it.
        for row in tx.rows(seqs):
            operation = row.record.operation
            reserved = row.record.HasField("reservation") and terms.selection.ids is None
            if reserved or not queue.is_due(row.record, tx.now):
                continue
            if blocked := tx.limits.blocker(row.record, tx.now):
                tx.queue.park(row)
                # Its requests for locks may have been set aside, or too far back to be seen.
                kept_locks.keep_locks_for(tx, row)
                if blocked.gate and len(terms.selection.ids or ()) == 1:
                    claimed.waits_at = blocked.gate, rank_of(operation.priority, row.seq)
                continue
            claimed.claims.append(_claimed(tx, row, take(tx, row, terms.lease, terms.actor)))
            room -= claimed.claims[-1].ByteSize()
            if len(claimed.claims) == terms.count or room < 0:
                return


class AttachClaim(Write[ClaimResponse]):
    """Renews a claim that was handed on, and tells its new holder what it is about."""

    def __init__(self, token: str, key: Key | None) -> None:
        self.keys = [key] if key else []
        self._token, self._key = token, key

    def run(self, tx: Transaction) -> ClaimResponse:
        row = tx.find(self._key) if self._key else None
        if row is None or not claims.holds(row.record, self._token):
            raise ClaimLost(
                "claim_token holds no operation: its lease ran out, it was given up, or it is "
                "not the whole token",
                field="claim_token",
            )
        tx.apply(row, lifecycle.Heartbeat(self._token))
        return _claimed(tx, row, self._token)


def take(tx: Transaction, row: Row, lease: LeaseTerms, actor: str) -> str:
    # A heartbeat carries tokens alone, so each names its operation. No id holds a slash.
    nonce = "/".join((*row.key, secrets.token_urlsafe(16)))
    tx.apply(row, lifecycle.TakeClaim(nonce, *lease), actor)
    return row.record.claim.token


def key_of(token: str) -> Key | None:
    parts = token.split("/", 4)
    return Key(*parts[:3]) if len(parts) == 4 and token.isprintable() else None


def effect_on(key: Key, token: str) -> Effect:
    return Effect(
        workspace=key.workspace, environment=key.environment, ids=[key.id], claim_token=token
    )


def recall(tx: Transaction, effect: Effect) -> Row:
    """The row that a repeated request was about, if the claim that it made still holds."""
    row = tx.get(Key(effect.workspace, effect.environment, effect.ids[0]))
    if effect.claim_token:
        claims.require_held(row.record, effect.claim_token)
    return row


def _recall_all(tx: Transaction, effect: Effect) -> list[ClaimResponse]:
    """The claims of a repeated request that still hold. If none does, it is refused as for one."""
    # An effect that an earlier release stored has the one token.
    tokens = [*effect.claim_tokens] or [effect.claim_token]
    keys = [key for token in tokens if (key := key_of(token))]
    tx.operations.expect(keys)
    held = [
        _claimed(tx, row, token)
        for key, token in zip(keys, tokens, strict=True)
        if (row := tx.find(key)) and claims.holds(row.record, token)
    ]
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
