"""One ReadOutput that carries on across broken connections and restarted servers."""

import copy
import math
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing

import grpc

from runwatch._errors import BadToken, CallError
from runwatch._transport import forks, retry, watch_stream
from runwatch._transport.caller import SHORTEST_TRY, Caller, deadline_after, open_stream
from runwatch._work_errors import NotDone
from runwatch.v1.output_service_pb2 import ReadOutputRequest, ReadOutputResponse

# A stream that is out of time gets this long, since it may be about to end.
_LAST_READ_SECONDS = 0.05


def pages(
    caller: Caller, request: ReadOutputRequest, deadline: float = math.inf
) -> AsyncGenerator[ReadOutputResponse, None]:
    """Yields the responses to a read, each once.

    A read gives up on an outage like any call. One that follows, and has had an answer, outlasts
    any outage. Past `deadline`, a read that has had an answer raises NotDone.
    """
    return _Reader(caller, copy.deepcopy(request), deadline).pages()


class _Reader:
    def __init__(self, caller: Caller, request: ReadOutputRequest, deadline: float) -> None:
        self._caller, self._request, self._deadline = caller, request, deadline
        self._give_up_at = min(deadline, deadline_after(caller.retry_for))
        self._answered = self._in_outage = False
        self._failures, self._backoff = 0, retry.Backoff()

    async def pages(self) -> AsyncGenerator[ReadOutputResponse, None]:
        caller = self._caller
        while True:
            token = caller.credentials.token
            try:
                async with aclosing(self._one_stream(token)) as responses:
                    async for response in responses:
                        self._advance(response)
                        yield response
                        if response.done:
                            return
                        self._allow_more_time()
                return
            except forks.InterruptedByFork:
                self._backoff = retry.Backoff()
            except CallError as error:
                self._recover(error, token)
            await caller.runtime.sleep(self._backoff.pause(self._give_up_at))

    def _advance(self, response: ReadOutputResponse) -> None:
        self._report_outage(None)
        self._request.after_position, self._request.tail_bytes = response.position, 0
        self._answered, self._failures, self._backoff = True, 0, retry.Backoff()

    def _allow_more_time(self) -> None:
        self._require_time_left(grace=_LAST_READ_SECONDS)
        patience = None if self._request.follow else self._caller.retry_for
        self._give_up_at = min(self._deadline, deadline_after(patience))

    def _require_time_left(self, grace: float = 0) -> None:
        if self._answered and time.monotonic() >= self._deadline + grace:
            raise NotDone(f"the output of {self._request.id} has not ended") from None

    def _recover(self, error: CallError, token: str) -> None:
        """Prepares another try after a stream has failed, or raises if there is to be none."""
        caller = self._caller
        if isinstance(error, BadToken) and caller.credentials.replace_refused(token):
            return
        if not caller.is_transient(error):
            raise error
        self._failures += 1
        self._require_time_left()
        out_of_time = time.monotonic() >= self._give_up_at
        if out_of_time and not caller.has_untried_address(error, self._failures):
            raise error
        if self._answered and self._failures > 1:
            self._report_outage(error)

    def _report_outage(self, cause: CallError | None) -> None:
        if self._caller.on_outage and self._in_outage != (cause is not None):
            self._in_outage = cause is not None
            self._caller.on_outage(cause)

    def _patience(self) -> float:
        """Returns how long to wait for the next response."""
        shortest = _LAST_READ_SECONDS if self._answered and self._request.follow else SHORTEST_TRY
        return min(watch_stream.SILENCE_SECONDS, max(self._give_up_at - time.monotonic(), shortest))

    async def _one_stream(self, token: str) -> AsyncGenerator[ReadOutputResponse, None]:
        connection = self._caller.connection
        link, flight, stream = await connection.acquire(), None, None
        failure: CallError | None = None
        try:
            flight = await forks.begin(self._caller.runtime.sleep)
            stream = open_stream(link.channel, "ReadOutput", self._request, token, flight)
            while (response := await stream.read(self._patience())) is not None:
                yield response
            if not self._request.follow:
                return
            # A proxy may end a stream politely, before the operation has ended.
            failure = retry.unreachable(connection.target, "the stream was closed")
        except TimeoutError:
            self._require_time_left()
            failure = retry.unreachable(connection.target, "it does not answer")
        except grpc.RpcError as error:
            failure = retry.translate(error, connection.target)
        finally:
            if stream:
                stream.close()
            if flight:
                flight.end()
            await connection.release(link, failed=retry.blames_connection(failure))
        raise failure
