"""The context of a claim's block or function: where it logs, what stops it, and its span."""

import os
from collections.abc import Callable
from typing import Any, Self

from runwatch import _tracing as tracing
from runwatch._output.log_handler import HasOutput, running_claim
from runwatch._secrets.masking import mask
from runwatch._worker import exceptions, stop_guard
from runwatch._worker.claim_state import ClaimState
from runwatch._worker.completion import is_fault
from runwatch._worker.holder import Holder


class WorkContext:
    """Is current from `begin` until a `with` block on it is left.

    If the program traces at all, it has a span, which continues the trace of the create.
    """

    _span: Any = None
    _outer: HasOutput | None = None
    _outer_claims: tuple[ClaimState, ...] = ()

    def __reduce__(self) -> tuple[Callable[[], "WorkContext"], tuple[()]]:
        """Leaves the context behind when a claim is passed to another process."""
        return WorkContext, ()

    def begin(self, holder: Holder) -> Self:
        claim, self._outer = holder.state, running_claim.get()
        running_claim.set(holder)
        self._outer_claims = stop_guard.enter(claim)
        if tracing.is_on():
            from runwatch._tracing import spans

            self._claim, self._process = claim, os.getpid()
            self._span, self._leave = spans.begin_work(claim.as_claimed, claim.trace_context)
        return self

    def ending(self, error: BaseException | None) -> Self:
        """Notes that the code is over. The span shows no secret that the operation would not."""
        running_claim.set(self._outer)
        stop_guard.enclosing.set(self._outer_claims)
        if self._span is not None and error is not None and is_fault(self._claim, error):
            from runwatch._tracing import spans

            message = mask(exceptions.failure_of(error, ()).fail.message)
            traceback = mask(exceptions.traceback_of(error))
            spans.record_failure(self._span, type(error).__name__, message, traceback)
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self.ending(error)
        if self._span is not None and self._process == os.getpid():
            self._leave()
            self._span.end()
            self._span = None
