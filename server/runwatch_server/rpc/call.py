"""The per-call context that handlers receive."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from google.protobuf.message import Message

from runwatch.shared.errors import ShuttingDown
from runwatch_server.common import bounds
from runwatch_server.common.access import Actor, Principal
from runwatch_server.common.digests import digest
from runwatch_server.feed.feed import Feed
from runwatch_server.kernel.idempotency import RequestId
from runwatch_server.kernel.store import Store
from runwatch_server.rpc.memory import Memory, Reservation
from runwatch_server.rpc.threads import LARGE_REQUEST, VALIDATOR
from runwatch_server.rpc.validation import fields

T = TypeVar("T")


@dataclass(slots=True)
class Backend:
    store: Store
    feed: Feed
    memory: Memory
    stopping: bool = False

    def require_running(self) -> None:
        if self.stopping:
            raise ShuttingDown("the server is stopping; try again, or try another replica")


@dataclass(slots=True)
class Call:
    backend: Backend
    principal: Principal
    actor: Actor
    # When the caller gives up, by time.monotonic().
    deadline: float | None
    # The size of the request, in bytes.
    size: int
    reservation: Reservation

    def guard(self) -> None:
        """Ends an open wait or watch that may not go on here."""
        self.backend.require_running()
        self.backend.store.require_reachable()
        self.principal.require_valid()

    async def compute(self, work: Callable[[], T]) -> T:
        """Runs work that grows with the request, in a thread if it could hold up the event loop."""
        if self.size < LARGE_REQUEST:
            return work()
        # A handler may have added what it has read to the size.
        self.reservation.hold_request(self.size)
        return await VALIDATOR.run(work)

    def wait_until(self, seconds: float) -> float:
        """The loop's time at which to give up, early enough to answer before the deadline."""
        if self.deadline is not None:
            remaining = self.deadline - time.monotonic()
            seconds = min(seconds, remaining - min(0.5, max(0.05, remaining / 10)))
        return asyncio.get_running_loop().time() + seconds

    def request_id(
        self, text: str, workspace: str, environment: str, *content: Message | str
    ) -> RequestId | None:
        if not text:
            return None
        fields.label(text, "request_id")
        return RequestId(
            digest(workspace, environment, self.principal.name, text), digest(*content)
        )


def wait_seconds(asked: int) -> int:
    return fields.number(asked, "wait_seconds", bounds.WAIT_SECONDS)
