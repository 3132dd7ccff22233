"""Methods that read an operation's text and metrics."""

import operator
from collections.abc import AsyncGenerator

from runwatch._api.base import ClientBase
from runwatch._calls import output, waits
from runwatch._models.output import Chunk, Series
from runwatch._transport import rpc
from runwatch._transport.caller import deadline_after
from runwatch._values.empty import optional_texts
from runwatch._values.scalars import Seconds, Several, several, to_timeout
from runwatch._worker.stop_guard import StopGuard
from runwatch.shared.errors import invalid
from runwatch.v1 import output_service_pb2 as pb
from runwatch.v1.operation_pb2 import Filter


class AsyncOutputMethods(ClientBase):
    def output(
        self,
        id: str,
        *,
        streams: Several = None,
        after: int = 0,
        tail: int | None = None,
        follow: bool = False,
        timeout: Seconds | None = None,
    ) -> AsyncGenerator[Chunk, None]:
        """Yields an operation's text in chunks, once each and in order.

        It starts at the beginning, `after` a chunk's position, or where the last `tail` lines
        that a terminal would show begin. With `follow` it goes on, through any outage, until the
        operation has ended and wound down, and raises NotDone at `timeout`. It raises LogReplaced
        if a restore or a failover has lost the text that it was to go on after.
        """
        for field, count in (("after", after), ("tail", tail)):
            if operator.index(count or 0) < 0:
                raise invalid(field, f"is {count}; it must not be negative")
        request = pb.ReadOutputRequest(
            id=id,
            after_position=after,
            streams=optional_texts(streams, "streams"),
            follow=follow,
            scope=self._caller.scope(),
        )
        if streams is not None and not request.streams:
            return waits.nothing()
        deadline = deadline_after(to_timeout(timeout if follow else None))
        if not follow:
            return output.chunks(self._caller, request, tail, deadline)
        guard = StopGuard(self._caller, Filter(ids=[id]), deadline=deadline)
        return guard.to_the_end(output.chunks(guard.caller, request, tail, deadline))

    async def metrics(
        self, id: str, names: Several = None, *, max_points: int | None = 1000
    ) -> dict[str, Series]:
        """Returns an operation's series by name, each thinned to `max_points` unless that is None.

        A thinned series keeps its first and last points and its extremes, and shows where it
        was NaN.
        """
        wanted = several(names, "names")
        if max_points is not None and max_points < 1:
            raise invalid("max_points", f"is {max_points}; pass at least 1, or None for all")
        if names is not None and not wanted:
            return {}
        if max_points is None:
            found = await output.whole_series(self._caller, id, wanted)
        else:
            request = pb.GetMetricsRequest(id=id, names=wanted, max_points=max_points)
            found = list((await self._caller.call_in_scope(rpc.GET_METRICS, request)).series)
        return {series.name: Series(series) for series in found}
