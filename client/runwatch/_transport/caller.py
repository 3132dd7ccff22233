"""Makes calls as one token in one scope, and repeats those that fail on the way."""

import math
import secrets
import time
from dataclasses import dataclass, field
from typing import Any

import grpc

from runwatch._errors import InvalidField
from runwatch._transport import failures
from runwatch._transport.connection import Connection
from runwatch._transport.runtime import Metadata, Runtime
from runwatch.v1.operation_pb2 import Scope

# A call that has no answer this long after its own wait is on a dead connection.
ANSWER_SECONDS = 20.0
# However little patience the caller has, one try gets this long.
SHORTEST_TRY = 5.0
_LONGEST_WAIT = 120
# An address that never answers fails a try after five seconds, which were not spent waiting.
_LONGER_THAN_CONNECTING = 7.0


def new_request_id() -> str:
    return secrets.token_hex(16)


def deadline_after(seconds: float | None) -> float:
    return math.inf if seconds is None else time.monotonic() + seconds


def wait_seconds(deadline: float) -> int:
    """As much of the time until `deadline` as one call can wait."""
    return math.ceil(max(0, min(deadline - time.monotonic(), _LONGEST_WAIT)))


@dataclass(frozen=True, eq=False)
class Caller:
    connection: Connection
    token: str = field(repr=False)
    workspace: str
    environment: str
    retry_for: float

    def __post_init__(self) -> None:
        if not (self.token.isascii() and self.token.isprintable()):
            raise InvalidField("token holds a character that no token has", field="token")

    @property
    def runtime(self) -> Runtime:
        return self.connection.runtime

    @property
    def metadata(self) -> Metadata:
        return (("authorization", f"Bearer {self.token}"),) if self.token else ()

    def scope(self, workspace: str | None = None, environment: str | None = None) -> Scope:
        return Scope(
            workspace=workspace or self.workspace, environment=environment or self.environment
        )

    async def call(self, method: str, request: Any) -> Any:
        """Every try sends the same request, and so the same `request_id`."""
        backoff = failures.Backoff()
        wait_until = deadline_after(getattr(request, "wait_seconds", 0))
        give_up_at = deadline_after(self.retry_for)
        while True:
            began = time.monotonic()
            wait = getattr(request, "wait_seconds", 0)
            patience = min(ANSWER_SECONDS, max(SHORTEST_TRY, give_up_at - began))
            try:
                return await self.call_once(method, request, wait + patience)
            except failures.TRANSIENT:
                # The time that a call spent waiting, as it was asked to, was no outage.
                if (waited := min(wait, time.monotonic() - began)) > _LONGER_THAN_CONNECTING:
                    give_up_at = began + waited + self.retry_for
                if time.monotonic() >= give_up_at:
                    raise
            await self.runtime.sleep(backoff.pause(give_up_at))
            if wait:
                request.wait_seconds = wait_seconds(wait_until)

    async def call_waiting(self, method: str, request: Any, deadline: float) -> Any:
        """One of the calls that a wait until `deadline` takes."""
        request.wait_seconds = wait_seconds(deadline)
        return await self.call(method, request)

    async def call_once(self, method: str, request: Any, timeout: float) -> Any:
        link, failure = await self.connection.acquire(), None
        try:
            return await link.channel.call(method, request, timeout, self.metadata)
        except grpc.RpcError as error:
            failure = failures.translate(error, self.connection.target)
        finally:
            await self.connection.release(link, failed=failures.blames_connection(failure))
        # Out here it has no context, which would keep gRPC's call alive.
        raise failure
