"""One Watch that carries on across broken connections and restarted servers."""

import time
from collections.abc import AsyncGenerator

import grpc

from runwatch._errors import CallError, LogReplaced, RevisionAhead, RevisionCompacted
from runwatch._transport import failures
from runwatch._transport.caller import SHORTEST_TRY, Caller, deadline_after
from runwatch.v1.event_pb2 import Event
from runwatch.v1.status_service_pb2 import WatchRequest, WatchResponse

# A server speaks at least every 15 seconds.
SILENCE_SECONDS = 30.0
_LAST_WORD = 0.05

_BAD_CURSOR = (RevisionCompacted, RevisionAhead, LogReplaced)


class Deadline(Exception):
    """The caller's time has run out."""


async def follow(
    caller: Caller, request: WatchRequest, deadline: float, *, start_over: bool = False
) -> AsyncGenerator[WatchResponse, None]:
    """Yields responses that have a revision; a snapshot comes whole, in the first.

    Until a server has answered, it gives up like any call. After that only `deadline` ends it,
    with Deadline, and not before it has caught up once.
    """
    connection, backoff = caller.connection, failures.Backoff()
    give_up_at = min(deadline, deadline_after(caller.retry_for))
    synced = False
    while True:
        link, stream = await connection.acquire(), None
        failure: CallError | None = None
        held: list[Event] = []
        try:
            stream = link.channel.watch(request, caller.metadata)
            while True:
                left = give_up_at - time.monotonic()
                # An `until_done` stream that is out of time may be about to end by itself.
                shortest = _LAST_WORD if synced else SHORTEST_TRY
                patience = min(SILENCE_SECONDS, max(left, shortest))
                if (response := await stream.read(patience)) is None:
                    if request.until_done:
                        return
                    raise failures.unreachable(connection.target, "the stream was closed")
                if synced and left <= 0:
                    raise Deadline
                give_up_at = deadline
                if not response.HasField("revision"):
                    held += response.events
                    continue
                if held:
                    held += response.events
                    del response.events[:]
                    response.events.extend(held)
                    held = []
                request.after_revision, request.log_id = response.revision, response.log_id
                synced, backoff = synced or response.synced, failures.Backoff()
                yield response
        except TimeoutError:
            if synced and time.monotonic() >= deadline:
                raise Deadline from None
            failure = failures.unreachable(connection.target, "it does not answer")
        except grpc.RpcError as error:
            failure = failures.translate(error, connection.target)
        except CallError as error:
            failure = error
        finally:
            if stream:
                stream.close()
            await connection.release(link, failed=failures.blames_connection(failure))

        assert failure is not None
        if start_over and isinstance(failure, _BAD_CURSOR):
            request.ClearField("after_revision")
            request.ClearField("log_id")
        elif not isinstance(failure, failures.TRANSIENT):
            raise failure
        elif time.monotonic() >= give_up_at:
            raise Deadline if synced else failure
        await caller.runtime.sleep(backoff.pause(give_up_at))
