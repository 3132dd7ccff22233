"""runwatch.v1.UsageService."""

import asyncio
from collections.abc import Sequence

from runwatch.shared.errors import invalid, too_much
from runwatch.v1 import usage_service_pb2 as pb
from runwatch_server.common import bounds, times
from runwatch_server.common.access import Permission
from runwatch_server.common.formatting import quoted
from runwatch_server.common.record_pb2 import PageToken
from runwatch_server.common.times import DAY
from runwatch_server.features.usage.calendar import Calendar
from runwatch_server.features.usage.report import (
    OVERVIEW_DAYS,
    TIME_WORDS,
    Period,
    UsageReport,
    read_overview,
)
from runwatch_server.rpc.call import Call
from runwatch_server.rpc.dispatch import needs
from runwatch_server.rpc.validation import fields, filters, paging

_WORDS = (*TIME_WORDS, "name", "root_name", "kind", "group", "account", "workspace", "spend_key")


class UsageService:
    DESCRIPTOR = pb.DESCRIPTOR

    def __init__(self, page_bytes: int) -> None:
        self._page_bytes = page_bytes

    @needs(Permission.READ)
    async def GetUsage(self, request: pb.GetUsageRequest, call: Call) -> pb.GetUsageResponse:
        store = call.backend.store
        selection = await filters.select(request.filter, request.scope, call)
        words = _words(request.group_by)
        calendar = await asyncio.to_thread(Calendar, request.time_zone, "time_zone")
        start, end = times.EARLIEST, times.LATEST
        if request.HasField("start"):
            start = fields.moment(request.start, "start")
        if request.HasField("end"):
            end = fields.moment(request.end, "end")
        if end < start:
            raise invalid("end", "is before start")
        text, request.page_token = request.page_token, ""
        token = paging.read_token(text, "GetUsage", request)
        # Every slice and every page is as of this time, which no answered write is after.
        now = token.revision or await _now(call)
        report = UsageReport(selection, Period(start, end, calendar), words, now)
        await store.read_in_slices(report)
        call.size = 100 * len(report.sums)
        response, position = await call.compute(
            lambda: _page(report, token.position, self._page_bytes)
        )
        if position:
            following = PageToken(position=position, revision=now)
            response.next_page_token = paging.write_token(following, "GetUsage", request)
        return response

    @needs(Permission.READ)
    async def GetOverview(
        self, request: pb.GetOverviewRequest, call: Call
    ) -> pb.GetOverviewResponse:
        scope, store = call.principal.scope(request.scope), call.backend.store
        clock = store.clock
        since = clock.read().wall // DAY * DAY
        if request.HasField("since"):
            since = fields.moment(request.since, "since")
        if since < clock.read().wall - OVERVIEW_DAYS * DAY:
            raise too_much("since", f"is over {OVERVIEW_DAYS} days ago; use GetUsage for that")
        return await store.read(lambda session: read_overview(session, scope, since, clock.read()))


async def _now(call: Call) -> int:
    store = call.backend.store
    reading = await store.look_up(lambda session: session.read_counter())
    return max(store.now(), reading.stored.alive_at)


def _words(group_by: Sequence[str]) -> list[str]:
    fields.count(group_by, bounds.USAGE_KEYS, "group_by")
    words = []
    for place, text in enumerate(group_by):
        word, colon, key = text.strip().partition(":")
        word, field = word.strip().lower(), f"group_by[{place}]"
        if word == "tag" and key.strip():
            words.append(f"tag:{fields.label(key.strip(), field)}")
        elif word in _WORDS and not colon:
            words.append(word)
        else:
            raise invalid(field, f"is {quoted(text)}; use {', '.join(_WORDS)} or tag:KEY")
    return list(dict.fromkeys(words))


def _page(report: UsageReport, position: int, room: int) -> tuple[pb.GetUsageResponse, int]:
    """Returns the rows from a position on, and the position after them, or 0 at the end."""
    response = pb.GetUsageResponse(total=report.row(None))
    for place, keys in enumerate(sorted(report.sums)[position:], position):
        if room < 0:
            return response, place
        response.rows.append(row := report.row(keys))
        room -= row.ByteSize() + 4
    return response, 0
