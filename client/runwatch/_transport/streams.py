"""The base of the streams that carry on across broken connections and restarted servers."""

import sys
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator
from typing import Generic

import grpc

from runwatch import _tracing as tracing
from runwatch._transport import forks, retry
from runwatch._transport.caller import SHORTEST_TRY, Caller, deadline_after, metadata_of
from runwatch._transport.method import Request, Response, Streaming
from runwatch._transport.runtime import Call, Channel, Stream
from runwatch.shared.errors import BadToken, CallError

# A server sends something at least every 15 seconds, so this much silence means a dead stream.
SILENCE_SECONDS = 30.0
# A stream that is out of time gets this long, since it may be about to end.
LAST_READ_SECONDS = 0.05


class ResumableStream(ABC, Generic[Request, Response]):
    """Makes the calls of one stream, and decides after a failure whether to make another.

    A subclass loops over `_call`, `_recover` and `_pause`, and keeps its cursor in the request.
    """

    def __init__(
        self,
        caller: Caller,
        method: Streaming[Request, Response],
        request: Request,
        deadline: float,
    ) -> None:
        self._caller, self._method, self._request = caller, method, request
        self._deadline = deadline
        self._give_up_at = min(deadline, deadline_after(caller.retry_for))
        # This is the token that the latest call was made with.
        self._token = ""
        self._answered = self._in_outage = False
        self._failures, self._backoff = 0, retry.Backoff()

    @abstractmethod
    def _may_end(self) -> bool:
        """Whether the server ends this stream. If not, a proxy has ended it, however politely."""

    @abstractmethod
    def _is_live(self) -> bool:
        """Whether the stream only waits for news by now, so that its deadline may cut a read."""

    @abstractmethod
    def _require_time_left(self) -> None:
        """Raises if the deadline has passed, unless the failure of a call would say more."""

    async def _call(self) -> AsyncGenerator[Response, None]:
        """Yields the responses of one call. It raises CallError or CallInterrupted."""
        if guard := self._caller.guard:
            await guard.check()
        connection, self._token = self._caller.connection, self._caller.credentials.token
        link, active, stream = await connection.acquire(), None, None
        failure: CallError | None = None
        try:
            active = await forks.begin(self._caller.runtime.sleep)
            if guard:
                guard.attach(active)
            stream = self._open(link.channel, active)
            while (response := await stream.read(self._read_timeout())) is not None:
                yield response
            if self._may_end():
                return
            failure = retry.unreachable(connection.target, "the stream was closed")
        except TimeoutError:
            self._require_time_left()
            failure = retry.unreachable(connection.target, "it does not answer")
        except grpc.RpcError as error:
            failure = retry.translate(error, connection.target)
        finally:
            if stream:
                stream.close()
            if active:
                active.end()
            await connection.release(link, failed=retry.blames_connection(failure))
        raise failure

    def _open(self, channel: Channel, active: forks.ActiveCall) -> Stream[Response]:
        call = Call(self._method, self._request, metadata_of(self._token), active)
        if "opentelemetry.instrumentation.grpc" in sys.modules and tracing.is_on():
            from runwatch._transport.traced_stream import TracedStream

            return TracedStream(channel, call)
        return channel.stream(call)

    def _read_timeout(self) -> float:
        shortest = LAST_READ_SECONDS if self._is_live() else SHORTEST_TRY
        return min(SILENCE_SECONDS, max(self._give_up_at - time.monotonic(), shortest))

    def _note_progress(self) -> None:
        self._report_outage(None)
        self._failures, self._backoff = 0, retry.Backoff()

    def _recover(self, error: CallError | forks.CallInterrupted) -> None:
        """Prepares another call after one has failed, or raises if there is to be none."""
        caller = self._caller
        if isinstance(error, forks.CallInterrupted):
            # Forks tend to come in a row, and the usual first pause lets them pass.
            self._backoff = retry.Backoff()
            return
        if isinstance(error, BadToken) and caller.credentials.replace_refused(self._token):
            return
        if not caller.is_transient(error):
            raise error
        self._failures += 1
        out_of_time = time.monotonic() >= self._give_up_at
        self._require_time_left()
        if out_of_time and not caller.has_untried_address(error, self._failures):
            raise error
        # A stream that resumes at the first try is not reported as an outage.
        if self._answered and self._failures > 1:
            self._report_outage(error)

    async def _pause(self) -> None:
        await self._caller.runtime.sleep(self._backoff.pause(self._give_up_at))

    def _report_outage(self, cause: CallError | None) -> None:
        if self._caller.on_outage and self._in_outage != (cause is not None):
            self._in_outage = cause is not None
            self._caller.on_outage(cause)
