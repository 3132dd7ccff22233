"""Claim and Heartbeat, and the tokens that go between them."""

import secrets
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from sqlalchemy import bindparam, func, select

from runwatch._errors import ClaimLost
from runwatch.v1.operation_pb2 import STATE_QUEUED
from runwatch.v1.worker_service_pb2 import ClaimResponse, HeartbeatResponse
from runwatch_server import lifecycle
from runwatch_server.lifecycle import claims
from runwatch_server.record_pb2 import Effect
from runwatch_server.selection import Key, Selection
from runwatch_server.store import filters
from runwatch_server.store.batch import ROWS, Batch
from runwatch_server.store.prepared import AnySelect
from runwatch_server.store.repeats import RequestId
from runwatch_server.store.rows import Row
from runwatch_server.store.tables import operations
from runwatch_server.store.writer import Write


class Lease(NamedTuple):
    worker: str
    length: int


class Claimed(NamedTuple):
    # Empty if there was nothing to claim.
    response: ClaimResponse
    # Then: when the first queued operation that matches falls due.
    next_due: int | None = None


class Claim(Write[Claimed]):
    def __init__(
        self, selection: Selection, lease: Lease, actor: str, request_id: RequestId | None
    ) -> None:
        self.request_ids = [request_id] if request_id else []
        self._first_due, self._next_due = _queue_queries(selection)
        self._lease, self._actor, self._request_id = lease, actor, request_id

    def run(self, batch: Batch) -> Claimed:
        if (effect := batch.repeats.recall(self._request_id)) is not None:
            return _claimed(batch, recall(batch, effect), effect.claim_token)
        while row := next(batch.search(self._first_due, now=batch.now), None):
            # Else one of its timers was due and has just ended it.
            if row.record.operation.state == STATE_QUEUED:
                token = take(batch, row, self._lease, self._actor)
                batch.repeats.remember(self._request_id, effect_on(row.key, token))
                return _claimed(batch, row, token)
        return Claimed(ClaimResponse(), batch.connection.scalar(self._next_due))


class TakeUp(Write[ClaimResponse]):
    """Renews a claim that was handed on, and tells its new holder what it is about."""

    def __init__(self, token: str, key: Key | None) -> None:
        self.keys = [key] if key else []
        self._token, self._key = token, key

    def run(self, batch: Batch) -> ClaimResponse:
        row = batch.find(self._key) if self._key else None
        if row is None or not claims.holds(row.record, self._token):
            raise ClaimLost(
                "claim_token holds no operation: its lease ran out, it was given up, or it is "
                "not the whole token",
                field="claim_token",
            )
        batch.apply(row, lifecycle.Heartbeat(self._token))
        return _claimed(batch, row, self._token).response


class Heartbeat(Write[HeartbeatResponse]):
    urgent = True

    def __init__(self, tokens: Sequence[tuple[str, Key | None]]) -> None:
        self.keys = [key for _, key in tokens if key]
        self._tokens = tokens

    def run(self, batch: Batch) -> HeartbeatResponse:
        response = HeartbeatResponse()
        for token, key in self._tokens:
            row = batch.find(key) if key else None
            if row is None or not claims.holds(row.record, token):
                response.lost_tokens.append(token)
                continue
            batch.apply(row, lifecycle.Heartbeat(token))
            if row.record.operation.cancel_requested:
                response.cancel_requested_tokens.append(token)
        return response


def take(batch: Batch, row: Row, lease: Lease, actor: str) -> str:
    # A heartbeat carries tokens alone, so each names its operation. No id holds a slash.
    token = "/".join((*row.key, secrets.token_urlsafe(16)))
    batch.apply(row, lifecycle.Claim(token, *lease), actor)
    return token


def key_of(token: str) -> Key | None:
    parts = token.split("/", 4)
    return Key(*parts[:3]) if len(parts) == 4 and token.isprintable() else None


def effect_on(key: Key, token: str) -> Effect:
    return Effect(
        workspace=key.workspace, environment=key.environment, ids=[key.id], claim_token=token
    )


def recall(batch: Batch, effect: Effect) -> Row:
    """The row that a repeated request was about, if the claim that it made still holds."""
    row = batch.get(Key(effect.workspace, effect.environment, effect.ids[0]))
    if effect.claim_token:
        claims.require_held(row.record, effect.claim_token)
    return row


def _claimed(batch: Batch, row: Row, token: str) -> Claimed:
    response = ClaimResponse(
        operation=batch.view(row), claim_token=token, checkpoint=batch.checkpoint(row)
    )
    if input := batch.input(row):
        response.operation.input.MergeFromString(input)
    return Claimed(response)


@lru_cache(maxsize=128)
def _queue_queries(selection: Selection) -> tuple[AnySelect, AnySelect]:
    """For the first row that is due, and for the earliest time at which any is."""
    times, _ = filters.on_operations(
        select(func.min(operations.c.claimable_at)), selection, queued=True
    )
    firsts = [_first_due(queue) for queue in filters.queues(selection)]
    if len(firsts) == 1:
        return firsts[0], times
    seq = operations.c.seq
    heads = [first.with_only_columns(seq).correlate(None).scalar_subquery() for first in firsts]
    return ROWS.where(seq.in_(heads)).order_by(seq).limit(1), times


def _first_due(queue: Selection) -> AnySelect:
    rows, order = filters.on_operations(ROWS, queue, queued=True)
    return rows.where(operations.c.claimable_at <= bindparam("now")).order_by(order).limit(1)
