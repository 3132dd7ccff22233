"""The two clients. What their methods do is in _calls/ and _work/."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Self

from runwatch._arguments import explained
from runwatch._binding import awaited, blocking, direct, iterating
from runwatch._calls import creating, credits, reading, steering, watching
from runwatch._transport.asynchronous import TASKS
from runwatch._transport.blocking import THREADS, drive
from runwatch._transport.caller import Caller
from runwatch._transport.connection import Connection
from runwatch._transport.runtime import Runtime
from runwatch._transport.target import PathLike, Target, read_addresses, read_tls, setting
from runwatch._values import Seconds, to_timeout
from runwatch._work import claiming, workers
from runwatch._work.claim import AsyncClaim, Claim
from runwatch._work.reporter import AsyncReporter, Relay, Reporter


class _Configured:
    _runtime: ClassVar[Runtime]

    def __init__(
        self,
        address: str | Sequence[str] | None = None,
        *,
        token: str | None = None,
        workspace: str | None = None,
        environment: str | None = None,
        tls: bool | None = None,
        tls_ca: PathLike | None = None,
        tls_cert: PathLike | None = None,
        tls_key: PathLike | None = None,
        retry_for: Seconds = 30,
    ) -> None:
        """What is left out comes from RUNWATCH_ADDRESS, RUNWATCH_TOKEN and so on.

        A call that finds no server, or a busy one, is repeated for `retry_for` seconds.
        """
        target = Target(read_addresses(address), read_tls(tls, tls_ca, tls_cert, tls_key))
        self._core = Caller(
            Connection(target, self._runtime),
            token=setting(token, "token"),
            workspace=setting(workspace, "workspace"),
            environment=setting(environment, "environment"),
            retry_for=to_timeout(retry_for, "retry_for"),
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self._core.connection.target)!r})"

    def with_options(
        self,
        *,
        token: str | None = None,
        workspace: str | None = None,
        environment: str | None = None,
        retry_for: Seconds | None = None,
    ) -> Self:
        """A client that differs in these, and shares this one's connection."""
        other, old = copy.copy(self), self._core
        other._core = replace(
            old,
            token=old.token if token is None else setting(token, "token"),
            workspace=old.workspace if workspace is None else setting(workspace, "workspace"),
            environment=old.environment
            if environment is None
            else setting(environment, "environment"),
            retry_for=old.retry_for if retry_for is None else to_timeout(retry_for, "retry_for"),
        )
        return other


class Client(_Configured):
    """Talks to Runwatch. It connects on first use, and any thread may use it."""

    _runtime = THREADS

    create_run = blocking(creating.create_run)
    create_job = blocking(creating.create_job)
    create_generation = blocking(creating.create_generation)
    create_batch = blocking(creating.create_batch)
    get = blocking(reading.get)
    group = blocking(reading.group)
    list = iterating(reading.list)
    events = iterating(reading.events)
    images = iterating(reading.images)
    wait = blocking(watching.wait)
    result = blocking(watching.result)
    watch = iterating(watching.watch)
    as_completed = iterating(watching.as_completed)
    cancel = blocking(steering.cancel)
    cancel_group = blocking(steering.cancel_group)
    approve = blocking(steering.approve)
    reject = blocking(steering.reject)
    grant = blocking(credits.grant)
    balance = blocking(credits.balance)
    receipt_keys = blocking(credits.receipt_keys)
    claim = blocking(claiming.giving_if_any(Claim, claiming.claim))
    attach = blocking(claiming.giving(Claim, claiming.attach))
    track = direct(claiming.as_block(claiming.track))
    worker = direct(workers.decorating(workers.Worker, workers.worker))
    _call = blocking(Caller.call)

    @explained
    def reporter(self, id: str, *, attempt: int = 0, force: bool = False) -> Reporter:
        """Reports without a claim. With `attempt`, reports about any other are refused."""
        return Reporter(Relay(self._core, id, attempt=attempt, force=force))

    def close(self) -> None:
        """Lets go of the connection once the calls under way have ended."""
        drive(self._core.connection.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Configured):
    """Client, for asyncio. It connects on first use, once in each event loop."""

    _runtime = TASKS

    create_run = awaited(creating.create_run)
    create_job = awaited(creating.create_job)
    create_generation = awaited(creating.create_generation)
    create_batch = awaited(creating.create_batch)
    get = awaited(reading.get)
    group = awaited(reading.group)
    list = direct(reading.list)
    events = direct(reading.events)
    images = direct(reading.images)
    wait = awaited(watching.wait)
    result = awaited(watching.result)
    watch = direct(watching.watch)
    as_completed = direct(watching.as_completed)
    cancel = awaited(steering.cancel)
    cancel_group = awaited(steering.cancel_group)
    approve = awaited(steering.approve)
    reject = awaited(steering.reject)
    grant = awaited(credits.grant)
    balance = awaited(credits.balance)
    receipt_keys = awaited(credits.receipt_keys)
    claim = awaited(claiming.giving_if_any(AsyncClaim, claiming.claim))
    attach = awaited(claiming.giving(AsyncClaim, claiming.attach))
    track = direct(claiming.as_async_block(claiming.track))
    worker = direct(workers.decorating(workers.AsyncWorker, workers.worker))
    _call = awaited(Caller.call)

    @explained
    def reporter(self, id: str, *, attempt: int = 0, force: bool = False) -> AsyncReporter:
        """Reports without a claim. With `attempt`, reports about any other are refused."""
        return AsyncReporter(Relay(self._core, id, attempt=attempt, force=force))

    async def close(self) -> None:
        """Lets go of this loop's connection once the calls under way have ended."""
        await self._core.connection.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
