"""One Watch that carries on across broken connections, restarted servers and failovers."""

import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from runwatch._transport import forks, rpc
from runwatch._transport.caller import Caller
from runwatch._transport.streams import ResumableStream
from runwatch.shared.errors import CallError, LogReplaced, RevisionAhead, RevisionCompacted
from runwatch.v1.event_pb2 import Event
from runwatch.v1.status_service_pb2 import WatchRequest, WatchResponse

_BAD_CURSOR = (RevisionCompacted, RevisionAhead, LogReplaced)


class DeadlineReached(Exception):
    """The caller's time has run out."""


def follow(
    caller: Caller,
    request: WatchRequest,
    deadline: float,
    *,
    start_over: bool = False,
    on_snapshot: Callable[[], object] = lambda: None,
) -> AsyncGenerator[WatchResponse, None]:
    """Yields a watch's responses. A snapshot comes whole, just after a call of `on_snapshot`.

    Until a server has answered, it gives up like any call. After that only `deadline` ends it,
    with DeadlineReached, and not before it has caught up once. `start_over` is for callers that
    need the present state and not every event: they get a new snapshot whenever the cursor
    cannot be trusted.
    """
    return _Follower(caller, rpc.WATCH, request, deadline).responses(start_over, on_snapshot)


class _Follower(ResumableStream[WatchRequest, WatchResponse]):
    _synced = False

    async def responses(
        self, start_over: bool, on_snapshot: Callable[[], object]
    ) -> AsyncGenerator[WatchResponse, None]:
        checks_end = start_over and self._request.until_done
        while True:
            resumed, synced = self._request.HasField("after_revision"), False
            snapshot: list[Event] = []
            unfinished: set[tuple[str, str, str]] = set()
            # The read that begins after the deadline may still find the end, but no more events.
            overdue = self._is_overdue()
            try:
                async with aclosing(self._call()) as responses:
                    async for response in responses:
                        if overdue:
                            raise DeadlineReached
                        self._answered, self._give_up_at = True, self._deadline
                        if self._advance(response, snapshot, on_snapshot):
                            synced = synced or response.synced
                            if checks_end:
                                _note_unfinished(response, unfinished)
                            yield response
                        overdue = self._is_overdue()
            except (CallError, forks.CallInterrupted) as error:
                if start_over and isinstance(error, _BAD_CURSOR):
                    self._drop_cursor()
                else:
                    self._recover(error)
            else:
                # A resumed stream may have skipped endings in a failover, and a proxy may end
                # any stream politely. Only a new snapshot then shows that all work has ended.
                if not checks_end or (synced and not resumed and not unfinished):
                    return
                if unfinished:
                    self._require_time_left()
                self._drop_cursor()
            await self._pause()

    def _advance(
        self, response: WatchResponse, snapshot: list[Event], on_snapshot: Callable[[], object]
    ) -> bool:
        """Moves the cursor to a response, and puts the `snapshot` so far before its events.

        If the watch cannot resume there, it adds the events to `snapshot` and returns False.
        """
        has_cursor = self._request.HasField("after_revision")
        # A snapshot leaves out work whose change follows before `synced`, and a failover may lose
        # that change. So a stream that breaks earlier must start over.
        if not ((response.synced or has_cursor) and response.HasField("revision")):
            snapshot += response.events
            return False
        if snapshot:
            snapshot += response.events
            del response.events[:]
            response.events.extend(snapshot)
            snapshot.clear()
        self._note_progress()
        if not has_cursor:
            on_snapshot()
        self._request.after_revision, self._request.log_id = response.revision, response.log_id
        self._synced = self._synced or response.synced
        return True

    def _drop_cursor(self) -> None:
        self._request.ClearField("after_revision")
        self._request.ClearField("log_id")

    def _may_end(self) -> bool:
        return self._request.until_done

    def _is_live(self) -> bool:
        return self._synced

    def _is_overdue(self) -> bool:
        return self._synced and time.monotonic() >= self._deadline

    def _require_time_left(self) -> None:
        if self._is_overdue():
            raise DeadlineReached from None


def _note_unfinished(response: WatchResponse, unfinished: set[tuple[str, str, str]]) -> None:
    for event in response.events:
        operation = event.operation
        key = (operation.scope.workspace, operation.scope.environment, operation.id)
        (unfinished.discard if operation.done else unfinished.add)(key)
