"""Joins the requests that are made while one call is under way into the next call."""

import asyncio
import copy
import functools
import threading
import weakref
from collections.abc import Awaitable, Callable, Hashable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, Generic, TypeVar

from runwatch import _tracing as tracing
from runwatch._transport import forks
from runwatch._transport.caller import Caller
from runwatch._transport.runtime import Promise
from runwatch.shared.errors import Unreachable
from runwatch.shared.limits import BATCH_ITEMS, MESSAGE_BYTES

T = TypeVar("T")
R = TypeVar("R")

# An item that is larger than this is sent alone.
_BATCH_BYTES = MESSAGE_BYTES // 2
# Up to this many items are not worth the cost of a second call.
_LARGEST_UNSPLIT = 128
_NOT_SENT = object()
# The span in which each waiting item was submitted.
_spans: "weakref.WeakKeyDictionary[Promise, object]" = weakref.WeakKeyDictionary()


def cut(items: Iterable[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    """Cuts items into batches that a server accepts."""
    batch: list[T] = []
    room = _BATCH_BYTES
    for item in items:
        size = size_of(item)
        if batch and (size > room or len(batch) == BATCH_ITEMS):
            yield batch
            batch, room = [], _BATCH_BYTES
        batch.append(item)
        room -= size
    if batch:
        yield batch


class Batcher(Generic[T, R]):
    """Sends items through `send`, which takes a batch and returns one answer for each item."""

    def __init__(
        self,
        send: Callable[[Caller, list[T]], Awaitable[Sequence[R]]],
        size_of: Callable[[T], int],
    ) -> None:
        self._send, self._size_of = send, size_of
        self._reset()
        forks.register(after_in_child=self._reset)

    def _reset(self) -> None:
        # A queue exists while its sender runs. Its key is what the items of one call must share.
        self._queues: dict[Hashable, dict[Promise, T]] = {}
        self._lock = threading.Lock()

    async def submit(self, caller: Caller, item: T, partition: Hashable = None) -> R:
        """Returns the item's own answer, or raises the error of the call that carried it.

        Only the items of one `partition` share calls, and they are sent in order.
        """
        answer: R | Exception
        while (answer := await self._await_answer(caller, item, partition)) is _NOT_SENT:
            pass
        if isinstance(answer, Exception):
            # A copy gives each waiter a traceback of its own.
            raise copy.copy(answer)
        return answer

    async def submit_all(self, caller: Caller, items: Iterable[T]) -> list[R | Exception]:
        """Returns each item's answer, or the error of the call that carried it."""
        sent = [(item, caller.runtime.promise()) for item in items]
        self._enqueue(caller, None, {promise: item for item, promise in sent})
        answers = [await caller.runtime.result(promise) for _, promise in sent]
        return [Unreachable("not sent") if one is _NOT_SENT else one for one in answers]

    async def _await_answer(self, caller: Caller, item: T, partition: Hashable) -> Any:
        promise = caller.runtime.promise()
        if (span := tracing.current()) is not None:
            _spans[promise] = span
        queue = self._enqueue(caller, partition, {promise: item})
        try:
            return await caller.runtime.result(promise)
        except asyncio.CancelledError:
            # In an outage the queue stands still, and the items of callers who left would pile up.
            if promise.done():
                with self._lock:
                    queue.pop(promise, None)
            raise

    def _enqueue(
        self, caller: Caller, partition: Hashable, items: dict[Promise, T]
    ) -> dict[Promise, T]:
        runtime = caller.runtime
        patience = (caller.retry_for, caller.token_patience, caller.presence)
        key = (caller.connection, caller.credentials.key, patience, runtime.loop(), partition)
        with self._lock:
            is_first = key not in self._queues
            queue = self._queues.setdefault(key, {})
            queue.update(items)
        # Under gevent, starting a thread switches greenlets, which must not happen inside a lock
        # that was made before the monkey patching.
        if is_first:
            try:
                runtime.spawn(self._drain(caller, key, queue), lambda: self._remove(key, queue))
            except BaseException:
                self._remove(key, queue)
                raise
        return queue

    async def _drain(self, caller: Caller, key: Hashable, queue: dict[Promise, T]) -> None:
        answered = 0
        while True:
            with self._lock:
                if not queue:
                    if self._queues.get(key) is queue:
                        del self._queues[key]
                    return
                # Many items are sent in two halves, so that the server works on one half while
                # the callers of the other read their answers and ask again.
                count = min(max((len(queue) + answered) // 2, _LARGEST_UNSPLIT), BATCH_ITEMS)
                for promise in [one for one in islice(queue, count) if one.done()]:
                    del queue[promise]
                head = [entry for entry in islice(queue.items(), count) if not entry[0].done()]
            if batch := next(cut(head, lambda entry: self._size_of(entry[1])), None):
                answers: Sequence[R | Exception]
                try:
                    # A call that several share belongs to the trace of none of them.
                    with tracing.resumed(_spans.get(batch[0][0]) if len(batch) == 1 else None):
                        answers = await self._send(caller, [item for _, item in batch])
                except Exception as error:
                    answers = [error] * len(batch)
                settled = list(zip((promise for promise, _ in batch), answers, strict=True))
                with self._lock:
                    for promise, _ in batch:
                        queue.pop(promise, None)
                answered = len(batch)
                caller.runtime.soon(functools.partial(_resolve, settled))

    def _remove(self, key: Hashable, queue: dict[Promise, T]) -> None:
        """Sends whoever still waits to a new queue, as when a shutdown has cancelled the sender."""
        with self._lock:
            if self._queues.get(key) is queue:
                del self._queues[key]
        _resolve((promise, _NOT_SENT) for promise in list(queue))


def _resolve(answers: Iterable[tuple[Promise, object]]) -> None:
    for promise, answer in answers:
        if not promise.done():
            promise.set_result(answer)
