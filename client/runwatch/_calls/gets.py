"""Reads operations, joining the reads that are made at the same time into one BatchGet."""

import time
from dataclasses import replace
from typing import NamedTuple

from runwatch._transport import rpc
from runwatch._transport.batching import Batcher
from runwatch._transport.caller import Caller, deadline_after
from runwatch.shared.errors import CallError
from runwatch.v1.operation_pb2 import Operation
from runwatch.v1.status_service_pb2 import BatchGetRequest, GetRequest


class _Read(NamedTuple):
    id: str
    give_up_at: float


async def get(caller: Caller, operation_id: str) -> Operation:
    """Returns the operation from a call that began after this one, and so is as fresh as a Get."""
    # An id of the wrong type fails here, where it spoils no batch.
    request = GetRequest(id=operation_id)
    read = _Read(request.id, deadline_after(caller.retry_for))
    under_way = caller.connection.gets_under_way
    # A get that is alone is spared the hand-over to a sender.
    joins = bool(under_way)
    under_way.add(id(read))
    try:
        if joins and (found := await _join(caller, read)) is not None:
            return found
        return (await caller.call_in_scope(rpc.GET, request)).operation
    finally:
        under_way.discard(id(read))


async def _join(caller: Caller, read: _Read) -> Operation | None:
    """Returns None if it takes a Get: for the exact refusal, or for a large answer."""
    while True:
        try:
            return await _reads.submit(caller, read, (caller.workspace, caller.environment))
        except CallError as error:
            if not caller.is_transient(error):
                return None
            if time.monotonic() >= read.give_up_at:
                raise


async def _send(caller: Caller, reads: list[_Read]) -> list[Operation | None]:
    request = BatchGetRequest(ids=[read.id for read in reads], scope=caller.scope())
    # The call lasts as long as its least patient read, and the others then join the next.
    patience = min(read.give_up_at for read in reads) - time.monotonic()
    answer = await replace(caller, retry_for=patience).call(rpc.BATCH_GET, request)
    found = {operation.id: operation for operation in answer.operations}
    return [found.get(read.id) for read in reads]


_reads = Batcher(_send, lambda read: len(read.id))
