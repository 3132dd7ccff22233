"""The ways to come by a claim: from the queue, from another holder, or for one's own work."""

import os
import socket
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    asynccontextmanager,
    contextmanager,
)
from typing import Any, Concatenate, Literal, ParamSpec, TypeVar

from runwatch import _values as values
from runwatch._binding import described_as
from runwatch._calls import filters
from runwatch._errors import AlreadyDone, ClaimLost, WrongState
from runwatch._snapshots.operation import KINDS, Operation
from runwatch._snapshots.parts import Policy
from runwatch._specs import Spec
from runwatch._transport.blocking import drive
from runwatch._transport.caller import Caller, deadline_after, new_request_id, wait_seconds
from runwatch._values import Seconds, Several
from runwatch._work import keeper, updates
from runwatch._work.claim import AsyncClaim, Claim
from runwatch._work.finishing import RetryOn, Terms
from runwatch._work.holding import Holding
from runwatch.v1 import worker_service_pb2 as pb

P = ParamSpec("P")
T = TypeVar("T")
_Taking = Callable[Concatenate[Caller, P], Coroutine[Any, Any, T]]


def process_name() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


def _lease(worker: str, length: Seconds) -> pb.Lease:
    return pb.Lease(worker=worker or process_name(), duration=values.to_duration(length, "lease"))


async def claim(
    caller: Caller,
    *,
    ids: Several = None,
    kinds: Several = None,
    names: Several = None,
    group: str | None = None,
    tags: Mapping[str, str] | None = None,
    worker: str = "",
    lease: Seconds = 30,
    wait: Seconds | None = 0,
) -> Holding | None:
    """Takes the oldest queued operation that matches, waiting up to `wait` for one.

    `wait=None` sets no limit.
    """
    if (filter := filters.select(ids, kinds, names, group, tags)) is None:
        return None
    deadline = deadline_after(values.to_timeout(wait, "wait"))
    request = pb.ClaimRequest(filter=filter, lease=_lease(worker, lease), scope=caller.scope())
    while True:
        request.request_id = new_request_id()
        try:
            claimed = await caller.call_waiting("Claim", request, deadline)
        except ClaimLost:
            # An answer was lost, and the claim that it held has run out since.
            continue
        if claimed.claim_token:
            return keeper.hold(caller, claimed)
        if not wait_seconds(deadline):
            return None


async def attach(caller: Caller, token: str) -> Holding:
    """Takes up a claim that its holder has detached. Raises ClaimLost if that has run out."""
    if not (token := token.strip("\ufeff \t\r\n")):
        raise values.invalid("token", "is empty; pass what `detach` returned")
    return keeper.hold(caller, await caller.call("Claim", pb.ClaimRequest(claim_token=token)))


async def track(
    caller: Caller,
    name: str = "",
    *,
    id: str = "",
    kind: Literal["run", "job"] = "run",
    input: Any = None,
    group: str = "",
    tags: Mapping[str, str] | None = None,
    policy: Policy | None = None,
    worker: str = "",
    lease: Seconds = 30,
    retry_on: RetryOn = (),
) -> tuple[Holding, Terms]:
    """Publishes the status of a `with` block. An exception fails it, and is raised again."""
    make = {"run": Spec.run, "job": Spec.job}.get(KINDS.word(KINDS.number(kind, "kind")))
    if make is None:
        raise values.invalid("kind", f"is {kind!r}; track a run or a job")
    terms = Terms(retry_on, own=True)
    request = pb.CreateRequest(
        spec=make(name, id=id, input=input, group=group, tags=tags, policy=policy)._message,
        lease=_lease(worker, lease),
        request_id=new_request_id(),
        scope=caller.scope(),
    )
    created = await caller.call("Create", request)
    if not created.claim_token:
        found = Operation(created.operation)
        raise (AlreadyDone if found.done else WrongState)(
            f"{found.id} exists and is {found.state}; track this work under another id", field="id"
        )
    claimed = pb.ClaimResponse(
        operation=created.operation, claim_token=created.claim_token, checkpoint=created.checkpoint
    )
    claimed.operation.input.CopyFrom(request.spec.input)
    holding = keeper.hold(caller, claimed)
    if make is Spec.job:
        try:
            await holding.send([updates.start()])
        except BaseException:
            holding.release("lost")
            raise
    return holding, terms


def giving(kind: Callable[[Holding, Terms], T], take: _Taking[P, Holding]) -> _Taking[P, T]:
    async def give(caller: Caller, /, *args: P.args, **options: P.kwargs) -> T:
        return kind(await take(caller, *args, **options), Terms())

    return described_as(take, give, returns=kind)


def giving_if_any(
    kind: Callable[[Holding, Terms], T], take: _Taking[P, Holding | None]
) -> _Taking[P, T | None]:
    async def give(caller: Caller, /, *args: P.args, **options: P.kwargs) -> T | None:
        holding = await take(caller, *args, **options)
        return kind(holding, Terms()) if holding else None

    return described_as(take, give, returns=kind | None)  # type: ignore[operator]


def as_block(
    take: _Taking[P, tuple[Holding, Terms]],
) -> Callable[Concatenate[Caller, P], AbstractContextManager[Claim]]:
    @contextmanager
    def block(caller: Caller, /, *args: P.args, **options: P.kwargs) -> Iterator[Claim]:
        with Claim(*drive(take(caller, *args, **options))) as held:
            yield held

    return described_as(take, block, returns=AbstractContextManager[Claim])


def as_async_block(
    take: _Taking[P, tuple[Holding, Terms]],
) -> Callable[Concatenate[Caller, P], AbstractAsyncContextManager[AsyncClaim]]:
    @asynccontextmanager
    async def block(
        caller: Caller, /, *args: P.args, **options: P.kwargs
    ) -> AsyncIterator[AsyncClaim]:
        async with AsyncClaim(*await take(caller, *args, **options)) as held:
            yield held

    return described_as(take, block, returns=AbstractAsyncContextManager[AsyncClaim])
