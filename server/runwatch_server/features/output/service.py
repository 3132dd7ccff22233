"""runwatch.v1.OutputService."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing
from dataclasses import replace

from runwatch.v1 import output_service_pb2 as pb
from runwatch_server.common import bounds
from runwatch_server.common.access import DEFAULT_STREAM, Permission
from runwatch_server.common.selection import Selection
from runwatch_server.features.output.compare import compare
from runwatch_server.features.output.cursor import OutputCursor, Tail
from runwatch_server.features.output.lines.follow import pages_of_lines
from runwatch_server.features.output.lines.page import Wanted
from runwatch_server.features.output.lines.read import BEGINNING, END, parse_cursor
from runwatch_server.features.output.metrics import Metrics
from runwatch_server.features.output.part import Capacity, output_channel
from runwatch_server.features.output.restarts import Restarts
from runwatch_server.features.output.validation import check_append
from runwatch_server.features.output.writes import AppendOutput
from runwatch_server.feed.subscription import Subscription
from runwatch_server.kernel.records import queries
from runwatch_server.rpc.call import Call
from runwatch_server.rpc.dispatch import needs
from runwatch_server.rpc.threads import LARGE_REQUEST, VALIDATOR
from runwatch_server.rpc.validation import fields
from runwatch_server.settings import Settings

_DEFAULT_POINTS = 1000
# To measure this much text with redraws in it could hold up the event loop.
_MANY_REDRAWS_BYTES = 8 * 1024


class OutputService:
    DESCRIPTOR = pb.DESCRIPTOR

    def __init__(self, settings: Settings) -> None:
        self._idle_seconds, tuning = settings.idle_seconds, settings.tuning
        self._capacity = Capacity(settings.max_output, tuning.kept_points, tuning.series)

    @needs(Permission.WORK)
    async def Append(self, request: pb.AppendRequest, call: Call) -> pb.AppendResponse:
        key = call.principal.key(request.scope, request.id)

        def validate() -> AppendOutput:
            blocks = check_append(request)
            # The same scope may be named or left to its default.
            request.ClearField("scope")
            request_id = call.request_id(request.request_id, *key.scope, "Append", request)
            token, points = request.claim_token, request.points[:]
            return AppendOutput(key, token, blocks, points, request_id, self._capacity)

        slow = _MANY_REDRAWS_BYTES < call.size < LARGE_REQUEST and any(
            "\r" in chunk.text or "\x1b" in chunk.text for chunk in request.chunks
        )
        write = await (VALIDATOR.run(validate) if slow else call.compute(validate))
        return pb.AppendResponse(position=await call.backend.store.write(write, call.size))

    @needs(Permission.READ)
    async def ReadOutput(
        self, request: pb.ReadOutputRequest, call: Call
    ) -> AsyncIterator[pb.ReadOutputResponse]:
        key, store = call.principal.key(request.scope, request.id), call.backend.store
        streams = {stream or DEFAULT_STREAM for stream in _labels(request.streams, "streams")}
        after = fields.number(request.after_position, "after_position")
        tail_bytes = fields.number(request.tail_bytes, "tail_bytes")
        seq = await store.look_up(queries.read_seq, key)
        cursor = OutputCursor(key, seq, after, streams, request.with_points)
        restarts = Restarts(cursor)
        if tail_bytes:
            await store.read_in_slices(Tail(cursor, tail_bytes))
        pages = _pages(cursor, call, self._idle_seconds, follow=request.follow)
        async with aclosing(pages):
            async for page in pages:
                if page.chunks and restarts.must_look_back:
                    await store.read_in_slices(restarts)
                restarts.mark(page.chunks)
                yield page

    @needs(Permission.READ)
    async def ReadLines(
        self, request: pb.ReadLinesRequest, call: Call
    ) -> AsyncIterator[pb.ReadLinesResponse]:
        key, wanted = call.principal.key(request.scope, request.id), _wanted(request)
        seq = await call.backend.store.look_up(queries.read_seq, key)
        pages = pages_of_lines(key, seq, wanted, call, self._idle_seconds, follow=request.follow)
        async with aclosing(pages):
            async for page in pages:
                yield page

    @needs(Permission.READ)
    async def GetMetrics(self, request: pb.GetMetricsRequest, call: Call) -> pb.GetMetricsResponse:
        key = call.principal.key(request.scope, request.id)
        max_points = fields.number(request.max_points, "max_points", bounds.CHART_POINTS)
        metrics = Metrics(key, _labels(request.names, "names"), max_points or _DEFAULT_POINTS)
        await call.backend.store.read_in_slices(metrics)
        return metrics.response

    @needs(Permission.READ)
    async def Compare(self, request: pb.CompareRequest, call: Call) -> pb.CompareResponse:
        return await compare(request, call)


def _labels(texts: Sequence[str], field: str) -> set[str]:
    fields.count(texts, bounds.BATCH_ITEMS, field)
    return {fields.label(text, f"{field}[{place}]") for place, text in enumerate(texts)}


def _wanted(request: pb.ReadLinesRequest) -> Wanted:
    before = fields.number(request.before, "before", bounds.LINES)
    after = fields.number(request.after, "after", bounds.LINES)
    default = BEGINNING if after and not before else END
    return Wanted(
        parse_cursor(request.cursor) if request.cursor else default,
        before,
        after,
        frozenset(stream or DEFAULT_STREAM for stream in _labels(request.streams, "streams")),
        fields.number(request.attempt, "attempt"),
        fields.label(request.contains, "contains").lower(),
    )


async def _pages(
    cursor: OutputCursor, call: Call, idle_seconds: float, *, follow: bool
) -> AsyncGenerator[pb.ReadOutputResponse, None]:
    """Like a watch, it reads at its own pace and holds up no one."""
    store, now = call.backend.store, asyncio.get_running_loop().time
    with Subscription(call.backend.feed, call.guard) as subscription:
        appends = subscription.listen(output_channel(cursor.seq))
        ending = subscription.join(replace(Selection.of_operation(cursor.key), endings_only=True))
        send_by, first_end = 0.0, None
        while True:
            subscription.check()
            latest = appends.latest, ending.latest
            page = await store.read(cursor.read_page)
            first_end = cursor.end if first_end is None else first_end
            last = page.done or (not follow and cursor.position >= first_end)
            if page.chunks or page.points or page.dropped_bytes or last or now() >= send_by:
                yield page
                send_by = now() + idle_seconds
            if last:
                return
            del page
            while cursor.position >= cursor.end and latest == (appends.latest, ending.latest):
                if now() >= send_by:
                    yield pb.ReadOutputResponse(position=cursor.position)
                    send_by = now() + idle_seconds
                else:
                    await subscription.sleep(send_by)
