"""get_usage."""

from datetime import UTC, datetime

import typer
from pydantic import Field

from runwatch import InvalidField, UsageRow
from runwatch._frontend import periods
from runwatch.mcp import arguments, pages, values
from runwatch.mcp import schemas as s
from runwatch.mcp.call import Call
from runwatch.mcp.tool import FREE, tool
from runwatch.mcp.tools.selection import Selection
from runwatch.mcp.values import Answer
from runwatch.shared.errors import invalid

_USAGE = s.record(
    {
        "start": s.or_null(s.TEXT),
        "end": s.or_null(s.TEXT),
        "total": s.OBJECT | {"description": "That of all pages."},
        "rows": s.array(s.OBJECT),
        "total_rows": s.INTEGER,
        "next_cursor": s.NEXT_CURSOR,
    },
    hint=s.TEXT,
)


class GetUsage(Selection):
    month: arguments.Selector = Field(None, description="2026-11, this (default), last or all.")
    start: arguments.Selector = Field(
        None,
        description="Or from a date, a time, today or an age such as 7d.",
    )
    end: arguments.Selector = Field(None, description="Up to, not including; like start.")
    time_zone: str = Field("UTC", description="An IANA zone.")
    by: arguments.Words = Field(
        ["name"],
        max_length=6,
        description="A row for each value of these: day, month, name, root_name, kind, group, "
        "account, workspace, spend_key, tag:KEY.",
    )
    kind: arguments.Selector = Field(None, description="Only job, run or generation.")
    limit: arguments.Limit = 50
    cursor: arguments.Cursor = ""


@tool(
    "Report what work has cost",
    _USAGE,
    "Adds up what work cost in a period, in US dollars and credit points. For one group, use "
    f"get_job_group. {FREE}",
)
async def get_usage(call: Call, asked: GetUsage) -> Answer:
    period = _period(asked)
    if call.offer.account and "root_name" in (word.strip().lower() for word in asked.by):
        # The work at the top of a tree may be another account's.
        raise invalid("by", "may not have root_name on this connection; use name, or root_id")
    usage = await call.client.usage(
        start=period.start,
        end=period.end,
        by=asked.by,
        time_zone=str(period.zone),
        kinds=None if (asked.kind or "").lower() == "all" else asked.kind,
        **await asked.keywords(call),
    )
    every = usage.rows if asked.by else []
    rows = [{"keys": _keys(call, row), **_amounts(row)} for row in every]
    page, cursor = pages.from_list(rows, lambda row: row["keys"], asked.cursor, asked.limit)
    return {
        "start": _time(period.start),
        "end": _time(period.end),
        "total": _amounts(usage.total),
        "rows": page,
        "total_rows": len(rows),
    } | pages.continuation(cursor)


def _period(asked: GetUsage) -> periods.Period:
    if asked.month and (asked.start or asked.end):
        raise InvalidField("give month, or start and end, and not both")
    try:
        return periods.period_options(asked.month, asked.start, asked.end, asked.time_zone)
    except typer.BadParameter as error:
        raise InvalidField(f"{str(error.param_hint).lstrip('-')}: {error.message}") from None


def _keys(call: Call, row: UsageRow) -> Answer:
    return {by: call.group_name(key) if by == "group" else key for by, key in row.keys.items()}


def _amounts(row: UsageRow) -> Answer:
    return {
        "cost_usd": values.dollars(row.cost_usd),
        "net_charged_points": values.number(row.net_charged_points),
        "operations": row.operations,
    }


def _time(moment: datetime | None) -> str | None:
    return moment.astimezone(UTC).isoformat().replace("+00:00", "Z") if moment else None
