"""Ends the wait of a claim for one operation as soon as that stops waiting for its reason."""

import asyncio
import math
from collections.abc import Iterator
from contextlib import contextmanager

from runwatch.shared.errors import invalid
from runwatch.v1.operation_pb2 import STATE_QUEUED, Operation, QueueReason
from runwatch.v1.worker_service_pb2 import BatchClaimRequest, ClaimRequest, ClaimResponse
from runwatch_server.common.record_pb2 import Record
from runwatch_server.common.selection import Key, Selection, groups_of
from runwatch_server.common.times import SECOND, micros
from runwatch_server.feed.long_poll import Seen, wait_for
from runwatch_server.kernel.records import queries
from runwatch_server.kernel.signals import owner_channel
from runwatch_server.rpc.call import Call
from runwatch_server.rpc.validation import fields
from runwatch_server.sql.session import Session


class Turn:
    """Follows an operation beside the claim, whose write must not be cut short."""

    def __init__(self, task: asyncio.Task[Operation] | None = None) -> None:
        self._task = task
        # They are signalled, on this server alone, when the wait is over.
        self.channels = (f"turn/{id(self)}",) if task else ()

    @property
    def is_over(self) -> bool:
        return self._task is not None and self._task.done()

    async def answer(self) -> list[ClaimResponse]:
        """What a call that has claimed nothing is answered with."""
        return [ClaimResponse(operation=await self._task)] if self._task else []


_NONE = Turn()


@contextmanager
def following(
    call: Call, request: ClaimRequest | BatchClaimRequest, until: float
) -> Iterator[Turn]:
    if not (isinstance(request, ClaimRequest) and request.HasField("while_reason")):
        yield _NONE
        return
    fields.choice(request.while_reason, QueueReason, "while_reason", required=False)
    if len(request.filter.ids) != 1:
        raise invalid("while_reason", "needs a filter that names exactly one id")
    key = call.principal.key(request.scope, request.filter.ids[0])
    turn = Turn(task := asyncio.create_task(_follow(call, key, request.while_reason, until)))

    def wake(_: object) -> None:
        call.backend.feed.channels.signal(*turn.channels)
        # A claim that was granted has no use for a failure of the read.
        _ = task.cancelled() or task.exception()

    task.add_done_callback(wake)
    try:
        yield turn
    finally:
        task.cancel()


async def _follow(call: Call, key: Key, reason: int, until: float) -> Operation:
    store = call.backend.store

    def read(session: Session) -> tuple[Record, Operation]:
        if (record := queries.find_record(session, key)) is None:
            raise queries.not_found(session, key)
        return record, store.view(session, [record], store.clock.read())[0]

    async def look() -> Seen[Operation]:
        began = store.now()
        record, shown = await store.read(read)
        # The end of a delay makes no event, and a limit may then become the reason.
        delay = (micros(record.operation.next_attempt_at) - began) / SECOND
        again_at = asyncio.get_running_loop().time() + delay if delay > 0 else math.inf
        return Seen(shown, (shown.state, shown.queue_reason) != (STATE_QUEUED, reason), again_at)

    # A group that reaches its budget makes no event for its queued members.
    groups = map(owner_channel, groups_of((await store.look_up(read))[0]))
    news: list[Selection | str] = [Selection.of_operation(key), *groups]
    return await wait_for(call.backend.feed, news, call.guard, until, look)
