"""One ReadOutput that carries on across broken connections and restarted servers."""

import copy
import math
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing

from runwatch._models.work_errors import NotDone
from runwatch._transport import forks, rpc
from runwatch._transport.caller import Caller, deadline_after
from runwatch._transport.streams import LAST_READ_SECONDS, ResumableStream
from runwatch.shared.errors import CallError
from runwatch.v1.output_service_pb2 import ReadOutputRequest, ReadOutputResponse


def pages(
    caller: Caller, request: ReadOutputRequest, deadline: float = math.inf
) -> AsyncGenerator[ReadOutputResponse, None]:
    """Yields the responses to a read, each once.

    A read gives up on an outage like any call. One that follows, and has had an answer, outlasts
    any outage. Past `deadline`, a read that has had an answer raises NotDone.
    """
    return _Reader(caller, rpc.READ_OUTPUT, copy.deepcopy(request), deadline).pages()


class _Reader(ResumableStream[ReadOutputRequest, ReadOutputResponse]):
    async def pages(self) -> AsyncGenerator[ReadOutputResponse, None]:
        while True:
            try:
                async with aclosing(self._call()) as responses:
                    async for response in responses:
                        self._advance(response)
                        yield response
                        if response.done:
                            return
                        self._allow_more_time()
                return
            except (CallError, forks.CallInterrupted) as error:
                self._recover(error)
            await self._pause()

    def _advance(self, response: ReadOutputResponse) -> None:
        self._note_progress()
        self._request.after_position, self._request.tail_bytes = response.position, 0
        self._answered = True

    def _allow_more_time(self) -> None:
        self._require_time_left(grace=LAST_READ_SECONDS)
        patience = None if self._request.follow else self._caller.retry_for
        self._give_up_at = min(self._deadline, deadline_after(patience))

    def _may_end(self) -> bool:
        return not self._request.follow

    def _is_live(self) -> bool:
        return self._answered and self._request.follow

    def _require_time_left(self, grace: float = 0) -> None:
        if self._answered and time.monotonic() >= self._deadline + grace:
            raise NotDone(f"the output of {self._request.id} has not ended") from None
