"""One Watch that carries on across broken connections, restarted servers and failovers."""

import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

import grpc

from runwatch._errors import BadToken, CallError, LogReplaced, RevisionAhead, RevisionCompacted
from runwatch._transport import forks, retry
from runwatch._transport.caller import SHORTEST_TRY, Caller, deadline_after, open_stream
from runwatch.v1.event_pb2 import Event
from runwatch.v1.status_service_pb2 import WatchRequest, WatchResponse

# A server sends something at least every 15 seconds, so this much silence means a dead stream.
SILENCE_SECONDS = 30.0
# An `until_done` stream that is out of time gets this long, since it may be about to end.
_LAST_READ_SECONDS = 0.05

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
    return _Follower(caller, request, deadline, start_over, on_snapshot).responses()


class _Follower:
    def __init__(
        self,
        caller: Caller,
        request: WatchRequest,
        deadline: float,
        start_over: bool,
        on_snapshot: Callable[[], object],
    ) -> None:
        self._caller, self._request, self._deadline = caller, request, deadline
        self._start_over, self._on_snapshot = start_over, on_snapshot
        self._give_up_at = min(deadline, deadline_after(caller.retry_for))
        self._answered = self._synced = self._in_outage = False
        self._failures, self._backoff = 0, retry.Backoff()

    async def responses(self) -> AsyncGenerator[WatchResponse, None]:
        caller, request = self._caller, self._request
        checks_end = self._start_over and request.until_done
        while True:
            token, resumed = caller.credentials.token, request.HasField("after_revision")
            unfinished: set[tuple[str, str, str]] = set()
            synced = False
            try:
                async with aclosing(self._one_stream(token)) as responses:
                    async for response in responses:
                        synced = synced or response.synced
                        if checks_end:
                            _note_unfinished(response, unfinished)
                        yield response
            except forks.InterruptedByFork:
                # Forks tend to come in a row, and the usual first pause lets them pass.
                self._backoff = retry.Backoff()
            except CallError as error:
                self._recover(error, token)
            else:
                # A resumed stream may have skipped endings in a failover, and a proxy may end
                # any stream politely. Only a new snapshot then shows that all work has ended.
                if not checks_end or (synced and not resumed and not unfinished):
                    return
                if self._synced and unfinished and time.monotonic() >= self._deadline:
                    raise DeadlineReached
                self._drop_cursor()
            await caller.runtime.sleep(self._backoff.pause(self._give_up_at))

    def _recover(self, error: CallError, token: str) -> None:
        """Prepares another try after a stream has failed, or raises if there is to be none."""
        caller = self._caller
        if self._start_over and isinstance(error, _BAD_CURSOR):
            return self._drop_cursor()
        if isinstance(error, BadToken) and caller.credentials.replace_refused(token):
            return None
        if not caller.is_transient(error):
            raise error
        self._failures += 1
        if time.monotonic() >= self._give_up_at:
            if self._synced:
                raise DeadlineReached from None
            if not caller.has_untried_address(error, self._failures):
                raise error
        # A stream that resumes at the first try is not worth a word.
        if self._answered and self._failures > 1:
            self._report_outage(error)
        return None

    def _drop_cursor(self) -> None:
        self._request.ClearField("after_revision")
        self._request.ClearField("log_id")

    def _report_outage(self, cause: CallError | None) -> None:
        if self._caller.on_outage and self._in_outage != (cause is not None):
            self._in_outage = cause is not None
            self._caller.on_outage(cause)

    async def _one_stream(self, token: str) -> AsyncGenerator[WatchResponse, None]:
        """Makes one Watch call, and keeps the request's cursor at the last response yielded."""
        connection, request = self._caller.connection, self._request
        link, flight, stream = await connection.acquire(), None, None
        failure: CallError | None = None
        snapshot: list[Event] = []
        try:
            flight = await forks.begin(self._caller.runtime.sleep)
            stream = open_stream(link.channel, "Watch", request, token, flight)
            while True:
                left = self._give_up_at - time.monotonic()
                shortest = _LAST_READ_SECONDS if self._synced else SHORTEST_TRY
                response = await stream.read(min(SILENCE_SECONDS, max(left, shortest)))
                if response is None:
                    if request.until_done:
                        return
                    raise retry.unreachable(connection.target, "the stream was closed")
                if self._synced and left <= 0:
                    raise DeadlineReached
                self._answered, self._give_up_at = True, self._deadline
                # A snapshot leaves out work whose change follows before `synced`, and a failover
                # may lose that change. So a stream that breaks earlier must start over.
                resumable = response.synced or request.HasField("after_revision")
                if not (resumable and response.HasField("revision")):
                    snapshot += response.events
                    continue
                if snapshot:
                    snapshot += response.events
                    del response.events[:]
                    response.events.extend(snapshot)
                    snapshot = []
                self._advance(response)
                yield response
        except TimeoutError:
            if self._synced and time.monotonic() >= self._deadline:
                raise DeadlineReached from None
            failure = retry.unreachable(connection.target, "it does not answer")
        except grpc.RpcError as error:
            failure = retry.translate(error, connection.target)
        except CallError as error:
            failure = error
        finally:
            if stream:
                stream.close()
            if flight:
                flight.end()
            await connection.release(link, failed=retry.blames_connection(failure))
        raise failure

    def _advance(self, response: WatchResponse) -> None:
        self._report_outage(None)
        if not self._request.HasField("after_revision"):
            self._on_snapshot()
        self._request.after_revision, self._request.log_id = response.revision, response.log_id
        self._synced = self._synced or response.synced
        self._failures, self._backoff = 0, retry.Backoff()


def _note_unfinished(response: WatchResponse, unfinished: set[tuple[str, str, str]]) -> None:
    for event in response.events:
        operation = event.operation
        key = (operation.scope.workspace, operation.scope.environment, operation.id)
        (unfinished.discard if operation.done else unfinished.add)(key)
