"""get_usage."""

from datetime import UTC, datetime

import typer
from pydantic import Field

from runwatch import InvalidField, UsageRow
from runwatch._frontend import periods
from runwatch.mcp import arguments, pages, values
from runwatch.mcp import schemas as s
from runwatch.mcp.tool import FREE, Call, tool
from runwatch.mcp.values import Answer

_AMOUNTS: dict[str, s.Schema] = {
    "cost_usd": s.DOLLARS,
    # A refund counts when it is made, so a period's points can be negative.
    "net_charged_points": s.NUMBER,
    "operations": s.INTEGER,
}
_USAGE = s.record(
    {
        "start": s.or_null(s.TIME),
        "end": s.or_null(s.TIME),
        "total": s.record(_AMOUNTS) | {"description": "That of all pages."},
        "rows": s.array(s.record({"keys": s.mapping(s.TEXT), **_AMOUNTS})),
        "total_rows": s.INTEGER,
        "next_cursor": s.NEXT_CURSOR,
    },
    hint=s.HINT,
)


class GetUsage(arguments.Arguments):
    month: arguments.Selector = Field(
        None, description="2026-11, this, last or all. Default: this."
    )
    start: arguments.Selector = Field(
        None,
        description="In place of month: a date or time, today, yesterday, or an age such as 7d.",
    )
    end: arguments.Selector = Field(
        None, description="Where the period ends, which is not included. Like start."
    )
    time_zone: str = Field("UTC", description="The IANA zone in which days and months begin.")
    by: arguments.Words = Field(
        ["name"],
        max_length=6,
        description="A row for each value of these: day, month, name, root_name, kind, group, "
        "account, workspace, spend_key and tag:KEY. root_name counts work under the name at the "
        "top of its tree. An empty list gives only the total.",
    )
    kind: arguments.Selector = Field(
        None, description="Only job, run or generation. Left out: all."
    )
    name: arguments.Selector = Field(None, description="Only work with exactly this name.")
    group_id: arguments.Selector = Field(None, description="Only the members of this group.")
    parent_id: arguments.Parent = None
    root_id: arguments.Root = None
    tags: dict[str, str] = Field({}, description="Only work that has all of these tags.")
    account: arguments.Selector = Field(None, description="Only this customer's work.")
    limit: arguments.Limit = 50
    cursor: arguments.Cursor = ""
    workspace: arguments.Workspace = None
    environment: arguments.Environment = None


@tool(
    "Report what work has cost",
    _USAGE,
    "Adds up what work has cost in a period, by default this month, in US dollars and in credit "
    "points, with a row for each name, day, tag or the like. Rows come in the order of their keys. "
    f"For one job use get_job, and for one group get_job_group. {FREE}",
)
async def get_usage(call: Call, asked: GetUsage) -> Answer:
    period = _period(asked)
    usage = await call.client.usage(
        start=period.start,
        end=period.end,
        by=asked.by,
        time_zone=str(period.zone),
        kinds=None if (asked.kind or "").lower() == "all" else asked.kind,
        names=asked.name,
        group=asked.group_id,
        tags=asked.tags,
        account=asked.account,
        parent=asked.parent_id,
        root=asked.root_id,
    )
    every = usage.rows if asked.by else []
    rows = [{"keys": dict(row.keys), **_amounts(row)} for row in every]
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


def _amounts(row: UsageRow) -> Answer:
    return {
        "cost_usd": values.dollars(row.cost_usd),
        "net_charged_points": values.number(row.net_charged_points),
        "operations": row.operations,
    }


def _time(moment: datetime | None) -> str | None:
    return moment.astimezone(UTC).isoformat().replace("+00:00", "Z") if moment else None
