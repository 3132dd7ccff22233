"""Joins the reports that are made while one call is under way into the next call."""

import copy
import os
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

from runwatch._errors import error_class
from runwatch._transport.caller import Caller
from runwatch._transport.runtime import Promise
from runwatch.v1.worker_service_pb2 import BatchReportRequest, ReportOutcome, ReportRequest

T = TypeVar("T")
_Waiting = tuple[ReportRequest, Promise]

_BATCH_ITEMS = 1000
# Well under gRPC's 4 MiB. An item that is larger goes alone.
_BATCH_BYTES = 2 << 20


def cut(items: Iterable[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    """Into batches that a server accepts."""
    batch: list[T] = []
    room = _BATCH_BYTES
    for item in items:
        size = size_of(item)
        if batch and (size > room or len(batch) == _BATCH_ITEMS):
            yield batch
            batch, room = [], _BATCH_BYTES
        batch.append(item)
        room -= size
    if batch:
        yield batch


# A line exists for as long as its sender runs. Its key is what one call must have in common.
_lines: dict[Hashable, list[_Waiting]] = {}
_lock = threading.Lock()


async def report(caller: Caller, request: ReportRequest) -> ReportOutcome:
    outcome: ReportOutcome | Exception | None = None
    while outcome is None:
        outcome = await caller.runtime.result(_get_in_line(caller, request))
    if isinstance(outcome, Exception):
        # Each waiter gets a traceback of its own.
        raise copy.copy(outcome)
    if outcome.code:
        raise error_class(outcome.reason)(outcome.message, field=outcome.field)
    return outcome


def _get_in_line(caller: Caller, request: ReportRequest) -> Promise:
    runtime = caller.runtime
    key = (caller.connection, caller.token, caller.retry_for, runtime.place())
    promise = runtime.promise()
    with _lock:
        if key not in _lines:
            line: list[_Waiting] = []
            runtime.spawn(_send_reports(caller, key, line), then=lambda: _disband(key, line))
            _lines[key] = line
        _lines[key].append((request, promise))
    return promise


async def _send_reports(caller: Caller, key: Hashable, line: list[_Waiting]) -> None:
    while True:
        with _lock:
            line[:] = waiting = [entry for entry in line if not entry[1].done()]
            if not waiting:
                _lines.pop(key, None)
                return
        for batch in cut(waiting, lambda entry: entry[0].ByteSize()):
            outcomes = await _send(caller, [request for request, _ in batch])
            for (_, promise), outcome in zip(batch, outcomes, strict=True):
                if not promise.done():
                    promise.set_result(outcome)


def _disband(key: Hashable, line: list[_Waiting]) -> None:
    """A shutdown cancels every task, the sender too. Whoever still waits gets in a new line."""
    with _lock:
        if _lines.get(key) is line:
            del _lines[key]
    for _, promise in line:
        if not promise.done():
            promise.set_result(None)


async def _send(
    caller: Caller, requests: list[ReportRequest]
) -> Iterable[ReportOutcome | Exception]:
    try:
        if len(requests) > 1:
            response = await caller.call("BatchReport", BatchReportRequest(reports=requests))
            return list(response.outcomes)
        operation = (await caller.call("Report", requests[0])).operation
    except Exception as error:
        return [error] * len(requests)
    outcome = ReportOutcome(
        revision=operation.revision,
        state=operation.state,
        cancel_requested=operation.cancel_requested,
    )
    return [outcome]


def _after_fork() -> None:
    global _lines, _lock
    _lines, _lock = {}, threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
