"""Reads of text, as chunks or as lines, that carry on across broken connections and restarts."""

import copy
import math
import time
from abc import abstractmethod
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import TypeVar

from runwatch._models.work_errors import NotDone
from runwatch._transport import forks, rpc
from runwatch._transport.caller import Caller, deadline_after
from runwatch._transport.streams import LAST_READ_SECONDS, ResumableStream
from runwatch.shared.errors import CallError
from runwatch.v1 import output_service_pb2 as pb

_Request = TypeVar("_Request", pb.ReadOutputRequest, pb.ReadLinesRequest)
_Response = TypeVar("_Response", pb.ReadOutputResponse, pb.ReadLinesResponse)


def pages(
    caller: Caller, request: pb.ReadOutputRequest, deadline: float = math.inf
) -> AsyncGenerator[pb.ReadOutputResponse, None]:
    """Yields the responses to a read, each once.

    A read gives up on an outage like any call. One that follows, and has had an answer, outlasts
    any outage. Past `deadline`, a read that has had an answer raises NotDone.
    """
    return _Chunks(caller, rpc.READ_OUTPUT, copy.deepcopy(request), deadline).pages()


def pages_of_lines(
    caller: Caller, request: pb.ReadLinesRequest, deadline: float = math.inf
) -> AsyncGenerator[pb.ReadLinesResponse, None]:
    """Like `pages`. A request that follows must set `after`, with which it is resumed."""
    return _Lines(caller, rpc.READ_LINES, copy.deepcopy(request), deadline).pages()


class _Reader(ResumableStream[_Request, _Response]):
    async def pages(self) -> AsyncGenerator[_Response, None]:
        while True:
            try:
                async with aclosing(self._call()) as responses:
                    async for response in responses:
                        self._note_progress()
                        if self._advance(response):
                            self._answered = True
                            yield response
                        if response.done:
                            return
                        self._allow_more_time()
                return
            except (CallError, forks.CallInterrupted) as error:
                self._recover(error)
            await self._pause()

    @abstractmethod
    def _advance(self, response: _Response) -> bool:
        """Changes the request to go on after a response. Returns false for a mere heartbeat."""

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


class _Chunks(_Reader[pb.ReadOutputRequest, pb.ReadOutputResponse]):
    def _advance(self, response: pb.ReadOutputResponse) -> bool:
        self._request.after_position, self._request.tail_bytes = response.position, 0
        return True


class _Lines(_Reader[pb.ReadLinesRequest, pb.ReadLinesResponse]):
    def _advance(self, response: pb.ReadLinesResponse) -> bool:
        if response.next_cursor:
            self._request.cursor, self._request.before = response.next_cursor, 0
        return bool(response.next_cursor)
