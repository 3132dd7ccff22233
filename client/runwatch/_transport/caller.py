"""Makes calls with one token in one scope, and repeats those that fail on the way."""

import itertools
import math
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Protocol, TypeVar

import grpc

from runwatch import _tracing as tracing
from runwatch._secrets.masking import mask_reports
from runwatch._transport import forks, retry
from runwatch._transport.connection import Connection
from runwatch._transport.credentials import Credentials
from runwatch._transport.method import LongPoll, Request, Response, Scoped, Unary, asks_to_wait
from runwatch._transport.presence import Presence
from runwatch._transport.runtime import Call, Metadata, Runtime
from runwatch._values.empty import optional_text
from runwatch.shared.errors import BadToken, CallError
from runwatch.shared.limits import WAIT_SECONDS
from runwatch.v1.operation_pb2 import Scope
from runwatch.v1.worker_service_pb2 import BatchReportRequest, ReportRequest

# A call that has no answer this long after its own wait is taken to be on a dead connection.
ANSWER_SECONDS = 20.0
# However little patience the caller has, one try gets this long.
SHORTEST_TRY = 5.0
# A try that fails sooner than this may have spent all its time connecting, and none waiting.
_LONGER_THAN_CONNECTING = 7.0

_Poll = TypeVar("_Poll", bound=LongPoll)
_Scoped = TypeVar("_Scoped", bound=Scoped)


def new_request_id(given: str | None = None) -> str:
    """Returns a new id, or the program's own. An empty one is left for the server to refuse."""
    return secrets.token_hex(16) if given is None else given


def deadline_after(seconds: float | None) -> float:
    return math.inf if seconds is None else time.monotonic() + seconds


def wait_seconds(deadline: float) -> int:
    """Returns as much of the time until `deadline` as one long poll can wait."""
    return math.ceil(max(0, min(deadline - time.monotonic(), WAIT_SECONDS)))


def metadata_of(token: str) -> Metadata:
    return (("authorization", f"Bearer {token}"),) if token else ()


class Guard(Protocol):
    """Ends a wait from outside, by interrupting its call and refusing the next."""

    async def check(self) -> None:
        """Is called before each call, and raises if the wait is over."""

    def attach(self, active: forks.ActiveCall) -> None:
        """Is given each call, which it cuts when there is something to check."""


@dataclass(frozen=True, eq=False)
class Caller:
    """A connection, and the token, scope and patience with which calls are made on it."""

    connection: Connection
    credentials: Credentials = field(repr=False)
    workspace: str
    environment: str
    retry_for: float
    # Those of "address", "workspace" and "environment" that were arguments, and not variables.
    explicit: frozenset[str] = frozenset()
    # How long after a refusal of the token its file is given to receive a new one.
    token_patience: float = 0
    # A watch calls this with the cause when it cannot reconnect, and with None when it has.
    on_outage: Callable[[CallError | None], object] | None = None
    # This hears how each try ends, where the work does not wait for an absent server.
    presence: Presence | None = None
    guard: Guard | None = None

    @property
    def runtime(self) -> Runtime:
        return self.connection.runtime

    def on_threads(self) -> "Caller":
        """Returns a caller whose calls block, and need no event loop."""
        twin = self.connection.twin
        return replace(self, connection=twin) if twin else self

    def scope(self, workspace: str | None = None, environment: str | None = None) -> Scope:
        return Scope(
            workspace=optional_text(workspace, "workspace") or self.workspace,
            environment=optional_text(environment, "environment") or self.environment,
        )

    def is_transient(self, error: CallError) -> bool:
        """Whether the same call might succeed later."""
        if isinstance(error, BadToken):
            return self.credentials.may_be_replaced(self.token_patience)
        return isinstance(error, retry.TRANSIENT)

    def has_untried_address(self, error: CallError, tries: int) -> bool:
        """Whether a call deserves another try even though its time is up.

        A frozen replica can use up all of a short patience, while the next one would answer.
        """
        return retry.blames_connection(error) and tries < len(self.connection.target.addresses)

    async def call(
        self, method: Unary[Request, Response], request: Request, *, takes: float = 0
    ) -> Response:
        """Calls a method, with retries. Every try carries the same `request_id`.

        `takes` is how long the server may rightly work on it, beyond the usual time for an answer.
        """
        backoff, tries = retry.Backoff(), itertools.count(1)
        wait_until = deadline_after(getattr(request, "wait_seconds", 0))
        give_up_at = deadline_after(self.retry_for)
        while True:
            began = time.monotonic()
            wait = getattr(request, "wait_seconds", 0)
            patience = min(ANSWER_SECONDS, max(SHORTEST_TRY, give_up_at - began))
            try:
                return await self.call_once(method, request, wait + takes + patience)
            except CallError as error:
                # The time that a long poll spent waiting, as it was asked to, was no outage.
                if (waited := min(wait, time.monotonic() - began)) > _LONGER_THAN_CONNECTING:
                    give_up_at = began + waited + self.retry_for
                untried = self.has_untried_address(error, next(tries))
                if not self.is_transient(error) or (time.monotonic() >= give_up_at and not untried):
                    raise
            await self.runtime.sleep(backoff.pause(give_up_at))
            if asks_to_wait(request):
                request.wait_seconds = wait_seconds(wait_until)

    async def call_in_scope(
        self, method: Unary[_Scoped, Response], request: _Scoped, *, takes: float = 0
    ) -> Response:
        """Gives the request this caller's scope, and makes the call."""
        request.scope.CopyFrom(self.scope())
        return await self.call(method, request, takes=takes)

    async def long_poll(
        self, method: Unary[_Poll, Response], request: _Poll, deadline: float
    ) -> Response:
        """Makes one of the long polls that a wait until `deadline` consists of."""
        request.wait_seconds = wait_seconds(deadline)
        return await self.call(method, request)

    async def call_once(
        self, method: Unary[Request, Response], request: Request, timeout: float
    ) -> Response:
        """Calls a method, and tries again only if it is interrupted or its token is replaced."""
        if isinstance(request, (ReportRequest, BatchReportRequest)):
            mask_reports(request)
        wait_until = deadline_after(getattr(request, "wait_seconds", 0))
        while True:
            if self.guard:
                await self.guard.check()
            token, failure = self.credentials.token, None
            link, active = await self.connection.acquire(), None
            try:
                active = await forks.begin(self.runtime.sleep)
                if self.guard:
                    self.guard.attach(active)
                call = Call(method, request, metadata_of(token), active)
                with tracing.calling(request):
                    response = await link.channel.call(call, timeout)
            except forks.CallInterrupted:
                if asks_to_wait(request):
                    request.wait_seconds = wait_seconds(wait_until)
                continue
            except grpc.RpcError as error:
                failure = retry.translate(error, self.connection.target)
            finally:
                if active:
                    active.end()
                await self.connection.release(link, failed=retry.blames_connection(failure))
            if self.presence:
                self.presence.note(failure if failure and self.is_transient(failure) else None)
            if failure is None:
                return response
            # Raised inside `except`, the error would keep gRPC's call alive as its context.
            if not (isinstance(failure, BadToken) and self.credentials.replace_refused(token)):
                raise failure
