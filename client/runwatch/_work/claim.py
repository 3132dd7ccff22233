"""A claim as its holder sees it."""

import weakref
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, Self

from runwatch._arguments import explained
from runwatch._binding import HasCore, awaited, blocking, described_as
from runwatch._endings import StopReason
from runwatch._snapshots.operation import Operation
from runwatch._snapshots.parts import Approval
from runwatch._transport.blocking import drive
from runwatch._values import Seconds, to_timeout
from runwatch._work import updates
from runwatch._work.finishing import Terms, finish
from runwatch._work.holding import Holding
from runwatch._work.reporter import AsyncReports, Reports
from runwatch.v1.update_pb2 import Update

P = ParamSpec("P")


async def wait_until_stopped(holding: Holding, timeout: Seconds | None = None) -> bool:
    """Sleeps until there is a `stop_reason`. False if `timeout` came first."""
    seconds = None if timeout is None else to_timeout(timeout)
    return await holding.caller.runtime.until(holding.changes, lambda: holding.stop_reason, seconds)


async def require_approval(
    holding: Holding,
    key: str,
    prompt: str = "",
    *,
    checkpoint: Any = None,
    timeout: Seconds | None = None,
) -> Approval:
    """Returns once `key` is approved, and at once if it already is. Otherwise raises Stopped.

    If this worker dies meanwhile, the next one to claim the run receives `checkpoint`.
    """

    def approved() -> Approval | None:
        asked = map(Approval, holding.latest.run.approvals)
        return next((one for one in asked if (one.key, one.decision) == (key, "approved")), None)

    holding.raise_if_stopped()
    saving = [] if checkpoint is None else [updates.save_checkpoint(checkpoint)]
    await holding.send([*saving, updates.request_approval(key, prompt, timeout=timeout)])
    await holding.caller.runtime.until(
        holding.changes, lambda: approved() or holding.stop_reason or holding.draining
    )
    if (approval := approved()) is None:
        holding.stop("shutdown")
    elif not holding.stop_reason:
        # Until it hears from us, the server takes it that what was approved has not begun.
        await holding.send([updates.start()])
    holding.raise_if_stopped()
    assert approval
    return approval


def _coalesced(make: Callable[P, Update]) -> Callable[Concatenate[HasCore[Holding], P], None]:
    def progress(self: HasCore[Holding], /, *args: P.args, **options: P.kwargs) -> None:
        self._core.show_progress(make(*args, **options))

    return explained(described_as(make, progress, returns=None))


class _Held:
    _core: Holding

    def __init__(self, holding: Holding, terms: Terms) -> None:
        self._core, self._terms = holding, terms
        self.result: Any = None
        weakref.finalize(self, setattr, holding, "forgotten", True)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(id={self.id!r}, attempt={self.attempt})"

    progress = _coalesced(updates.progress)

    @property
    def id(self) -> str:
        return self._core.as_claimed.id

    @property
    def attempt(self) -> int:
        return self._core.as_claimed.attempt

    @property
    def input(self) -> Any:
        return self._core.input

    @property
    def checkpoint(self) -> Any:
        """The last one that was saved before this claim began."""
        return self._core.checkpoint

    @property
    def operation(self) -> Operation:
        """As it was last seen while the claim was held."""
        return Operation(self._core.latest)

    @property
    def stop_reason(self) -> StopReason | None:
        return self._core.stop_reason

    def raise_if_stopped(self) -> None:
        self._core.raise_if_stopped()

    def detach(self) -> str:
        """Stops renewing the lease, and gives the token for `attach`. Keep it secret."""
        self._core.given_up = True
        self._core.release("lost")
        return self._core.token


class Claim(_Held, Reports[Holding]):
    """Sole charge of an operation. Its lease is renewed in the background.

    A `with` block ends the operation, unless its code has: in success with `result`, or in
    failure on an exception.
    """

    wait_until_stopped = blocking(wait_until_stopped)
    require_approval = blocking(require_approval)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        drive(finish(self._core, self._terms, self.result, error))


class AsyncClaim(_Held, AsyncReports[Holding]):
    """Claim, for asyncio. `progress` is not awaited, and any thread may call it."""

    wait_until_stopped = awaited(wait_until_stopped)
    require_approval = awaited(require_approval)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, _kind: object, error: BaseException | None, _traceback: object
    ) -> None:
        await finish(self._core, self._terms, self.result, error)
