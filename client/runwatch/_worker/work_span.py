"""The span in which a claim's block or function runs. It continues the trace of the create."""

import os
from collections.abc import Callable
from typing import Any, Self

from runwatch import _tracing as tracing
from runwatch._secrets.masking import mask
from runwatch._worker import exceptions
from runwatch._worker.claim_state import ClaimState
from runwatch._worker.completion import is_fault


class WorkSpan:
    """Is current from `begin` until a `with` block on it is left, if the program traces at all."""

    _span: Any = None

    def __reduce__(self) -> tuple[Callable[[], "WorkSpan"], tuple[()]]:
        """Leaves the span behind when a claim is passed to another process."""
        return WorkSpan, ()

    def begin(self, claim: ClaimState) -> Self:
        if tracing.is_on():
            from runwatch._tracing import spans

            self._claim, self._process = claim, os.getpid()
            self._span, self._leave = spans.begin_work(claim.as_claimed, claim.trace_context)
        return self

    def ending(self, error: BaseException | None) -> Self:
        """Marks the span as failed, with no secret that the operation would not show either."""
        if self._span is not None and error is not None and is_fault(self._claim, error):
            from runwatch._tracing import spans

            message = mask(exceptions.failure_of(error, ()).fail.message)
            traceback = mask(exceptions.traceback_of(error))
            spans.record_failure(self._span, type(error).__name__, message, traceback)
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if self._span is not None and self._process == os.getpid():
            self.ending(error)
            self._leave()
            self._span.end()
            self._span = None
