"""Carries cancels between Runwatch and Celery, in both directions."""

import logging
import math
import threading
from collections.abc import Iterable
from contextlib import aclosing
from dataclasses import replace

from celery import Celery
from celery.worker import state as worker_state

from runwatch._transport import rpc
from runwatch._transport.caller import Caller
from runwatch._transport.watch_stream import follow
from runwatch._worker import updates
from runwatch.celery import _attempts as attempts
from runwatch.celery._specs import TAGS, task_id_of
from runwatch.shared.errors import CallError
from runwatch.shared.limits import PAGE_SIZE
from runwatch.v1.operation_pb2 import STATE_CANCELLED, Filter, Operation
from runwatch.v1.status_service_pb2 import CancelRequest, ListRequest, WatchRequest
from runwatch.v1.worker_service_pb2 import OperationSpec

logger = logging.getLogger("runwatch")

_REVOKED, _EXPIRED = "The task was revoked in Celery.", "The task expired in Celery."
_TERMINATED = updates.fail("terminated", "Celery terminated the task")
_CANCELLED = Filter(tags=TAGS, states=[STATE_CANCELLED])
_START_SECONDS, _PAUSE_SECONDS = 1.5, 2.0


async def record_revocation(
    caller: Caller, spec: OperationSpec, *, expired: bool, terminated: bool
) -> None:
    await attempts.create(caller, spec)
    request = CancelRequest(id=spec.id, reason=_EXPIRED if expired else _REVOKED)
    found = (await caller.call_in_scope(rpc.CANCEL, request)).operation
    # A terminated process cannot confirm the cancel, and after a cancel any failure does.
    if terminated and not found.done:
        await attempts.force(caller, found, _TERMINATED)


def asks_for_revoke(operation: Operation) -> bool:
    """Whether there is a cancel that did not come from Celery, which may use the id again."""
    reason = operation.cancel_detail.reason
    return operation.cancel_requested and reason not in (_REVOKED, _EXPIRED)


def revoke(app: Celery, ids: list[str], hostname: str, *, terminate: bool = False) -> None:
    try:
        app.control.revoke(ids, destination=[hostname], terminate=terminate)
    except Exception as error:
        # Each broker has errors of its own, and some have no remote control at all.
        logger.warning("Celery was not told to revoke %s: %r", ", ".join(ids), error)


class CancelWatch:
    """Makes one worker discard the tasks that were cancelled while they waited."""

    def __init__(self, app: Celery, caller: Caller, hostname: str) -> None:
        self._app, self._hostname = app, hostname
        self._caller = replace(caller, retry_for=0)
        self._tried = threading.Event()

    def start(self) -> None:
        """Waits briefly for earlier cancels, since their tasks may be first in the queue."""
        self._caller.runtime.spawn(self._watch_cancels())
        self._tried.wait(_START_SECONDS)

    async def _watch_cancels(self) -> None:
        while True:
            try:
                await self._list_and_follow()
            except CallError as error:
                if not self._tried.is_set():
                    logger.warning("cancels do not reach Celery for now: %s", error)
                self._tried.set()
            await self._caller.runtime.sleep(_PAUSE_SECONDS)

    async def _list_and_follow(self) -> None:
        caller, scope = self._caller, self._caller.scope()
        # A snapshot would hold every cancelled task that is kept, and one page is bounded.
        latest = ListRequest(filter=_CANCELLED, page_size=PAGE_SIZE, scope=scope)
        page = await caller.call(rpc.LIST, latest)
        self._discard(page.operations)
        self._tried.set()
        request = WatchRequest(
            filter=_CANCELLED, after_revision=page.revision, log_id=page.log_id, scope=scope
        )
        async with aclosing(follow(caller, request, math.inf)) as responses:
            async for response in responses:
                if ids := self._discard(event.operation for event in response.events):
                    # The command also tells the result backend, and so those who wait on it.
                    revoke(self._app, ids, self._hostname)

    def _discard(self, cancelled: Iterable[Operation]) -> list[str]:
        """Acts at once, where a command through the broker could come after the task."""
        ids = [task_id_of(operation) for operation in cancelled if asks_for_revoke(operation)]
        for id in ids:
            worker_state.revoked.add(id)
        return ids
