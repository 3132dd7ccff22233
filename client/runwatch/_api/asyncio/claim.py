"""The claim that a worker's code is given."""

import logging
from typing import Any, Generic, Self, SupportsFloat, cast

from runwatch._api.asyncio.reporter import AsyncReportMethods
from runwatch._models.operation import Operation
from runwatch._models.parts import Approval
from runwatch._models.work_errors import StopReason
from runwatch._values.scalars import Seconds, to_timeout
from runwatch._values.typed import Payload
from runwatch._worker import approvals, updates
from runwatch._worker.claim_state import ClaimState
from runwatch._worker.completion import ExitPolicy, complete
from runwatch._worker.holder import Holder
from runwatch._worker.work_context import WorkContext
from runwatch.shared.errors import InvalidField

logger = logging.getLogger("runwatch")


class AsyncClaim(AsyncReportMethods, Generic[Payload]):
    """Sole charge of an operation, under a lease that is renewed in the background.

    Leaving an `async with` block ends the operation, unless the block's code already has: in
    success with `result`, or in failure on an exception. If the server has ended it meanwhile,
    leaving the block frees its slot and locks.
    """

    def __init__(self, state: ClaimState, exit_policy: ExitPolicy) -> None:
        self._holder = Holder(state)
        super().__init__(self._holder)
        self._exit_policy = exit_policy
        self._warned_of_progress = False
        self._context = WorkContext()
        self.result: Any = None

    def __getstate__(self) -> dict[str, Any]:
        """Lets `multiprocessing` pass the claim to a child, which reports through its parent."""
        return vars(self) | {"_exit_policy": ExitPolicy(), "result": None}

    @property
    def _state(self) -> ClaimState:
        return self._holder.state

    def __repr__(self) -> str:
        return f"{type(self).__name__}(id={self.id!r}, attempt={self.attempt})"

    async def __aenter__(self) -> Self:
        self._state.in_block = True
        self._context.begin(self._holder)
        return self

    async def __aexit__(
        self, _kind: object, error: BaseException | None, _traceback: object
    ) -> None:
        with self._context.ending(error):
            await complete(self._holder, self._exit_policy, self.result, error)

    @property
    def id(self) -> str:
        """The operation's id."""
        return self._state.as_claimed.id

    @property
    def attempt(self) -> int:
        """The number of this attempt, counted from 1."""
        return self._state.as_claimed.attempt

    @property
    def input(self) -> Payload:
        """The input that the operation was created with, as the worker's `input` type if any."""
        return cast(Payload, self._state.input)

    @property
    def checkpoint(self) -> Any:
        """The last checkpoint that was saved before this claim began, or None."""
        return self._state.checkpoint

    @property
    def operation(self) -> Operation:
        """The operation as it was last seen while the claim was held."""
        return Operation(self._state.operation)

    @property
    def stop_reason(self) -> StopReason | None:
        """Why the work should stop, or None while it should go on."""
        return self._state.stop_reason

    def progress(
        self, current: SupportsFloat, total: SupportsFloat | None = 0, message: str = ""
    ) -> None:
        """Notes how far the work has come, and returns at once. Any thread may call it.

        A `total` of 0, None or less means unknown, and fractions are scaled to whole numbers. The
        latest value is sent up to four times a second. It never raises for a bad value.
        """
        try:
            self._holder.set_progress(updates.progress(current, total, message))
        except InvalidField as error:
            if not self._warned_of_progress:
                logger.warning("the progress of %s is not recorded: %s", self.id, error)
            self._warned_of_progress = True

    def raise_if_stopped(self) -> None:
        """Raises Stopped if there is a `stop_reason`. Call it where it is safe to stop."""
        self._state.raise_if_stopped()

    async def wait_until_stopped(self, timeout: Seconds | None = None) -> bool:
        """Sleeps until there is a `stop_reason`. Returns False if `timeout` came first."""
        seconds = None if timeout is None else to_timeout(timeout)
        return await self._state.until(lambda: self._state.stop_reason, seconds)

    async def require_approval(
        self,
        key: str,
        prompt: str = "",
        *,
        checkpoint: Any = None,
        timeout: Seconds | None = None,
        optional: bool = False,
        ask_again: bool = False,
    ) -> Approval:
        """Asks for the approval `key` and waits for it, unless it has been given already.

        A rejection, an expiry or a cancel raises Stopped. If this worker dies meanwhile, the next
        one to claim the run receives `checkpoint`.

        With `optional`, a rejection returns too, so check the approval's `decision`. With
        `ask_again`, a prompt that differs from the one asked before under `key` is asked as a new
        question; without it, that raises InvalidField.
        """
        question = updates.request_approval(key, prompt, timeout, optional).request_approval
        return await approvals.require(self._state, question, checkpoint, ask_again)

    def detach(self) -> str:
        """Stops renewing the lease, and returns the secret token that `attach` takes.

        It first blocks until the output that has been written is stored.
        """
        self._state.hand_on()
        return self._state.token
