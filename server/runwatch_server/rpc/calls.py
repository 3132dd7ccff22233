"""What a handler has to work with."""

import asyncio
from dataclasses import dataclass
from typing import Any

import grpc
from google.protobuf.message import Message

from runwatch._errors import ShuttingDown
from runwatch_server import limits
from runwatch_server.access import Caller
from runwatch_server.digests import digest
from runwatch_server.feed.feed import Feed
from runwatch_server.rpc.checks import fields
from runwatch_server.store.repeats import RequestId
from runwatch_server.store.store import Store


@dataclass(slots=True)
class Backend:
    store: Store
    feed: Feed
    stopping: bool = False

    def require_running(self) -> None:
        if self.stopping:
            raise ShuttingDown("the server is stopping; try again, or try another replica")


@dataclass(slots=True)
class Call:
    backend: Backend
    caller: Caller
    context: grpc.aio.ServicerContext[Any, Any]
    # Of the request, in bytes.
    size: int

    def guard(self) -> None:
        """Ends an open wait or watch that may not go on here."""
        self.backend.require_running()
        self.backend.store.require_reachable()
        self.caller.require_unrevoked()

    def wait_until(self, seconds: float) -> float:
        """The loop's time at which to give up, early enough to answer before the deadline."""
        remaining = self.context.time_remaining()
        if remaining is not None:
            seconds = min(seconds, remaining - min(0.5, max(0.05, remaining / 10)))
        return asyncio.get_running_loop().time() + seconds

    def request_id(
        self, text: str, workspace: str, environment: str, *content: Message | str
    ) -> RequestId | None:
        if not text:
            return None
        fields.label(text, "request_id")
        return RequestId(digest(workspace, environment, self.caller.name, text), digest(*content))


def wait_seconds(asked: int) -> int:
    return fields.number(asked, "wait_seconds", limits.WAIT_SECONDS)
