"""compare_jobs."""

import json
import math
from typing import Any

from pydantic import Field

from runwatch._calls import filters
from runwatch._frontend import comparison, formatting
from runwatch._frontend.comparison import Row, Table
from runwatch._values.empty import required_text
from runwatch.mcp import arguments, pages, values
from runwatch.mcp import schemas as s
from runwatch.mcp.call import Call
from runwatch.mcp.tool import FREE, tool
from runwatch.mcp.values import Answer, present
from runwatch.v1.output_service_pb2 import CompareRequest

_VALUE_BYTES = 200


class CompareJobs(arguments.Arguments):
    group_id: str = Field(description="The group's id.")
    by: str = Field(
        description="min:NAME, max:NAME or last:NAME of a metric; result:KEY, cost or duration."
    )
    descending: bool = Field(False, description="true if higher is better.")
    limit: int = Field(5, ge=1, le=20, description="The most to return.")
    workspace: arguments.ScopeName = None
    environment: arguments.ScopeName = None


@tool(
    "Find a group's best",
    s.record({"total": s.INTEGER, "rows": s.array(s.OBJECT)}, hint=s.TEXT),
    "Ranks a group, such as a sweep, and returns its best members with their metrics and the "
    f"inputs that differ. For one's curves, use get_job_metrics. {FREE}",
)
async def compare_jobs(call: Call, asked: CompareJobs) -> Answer:
    caller = call.client._caller
    group = await call.group_to_read(required_text(asked.group_id, "group_id"))
    request = CompareRequest(
        filter=filters.select(None, None, None, group, None, account=call.offer.account),
        order_by=required_text(asked.by, "by"),
        descending=asked.descending,
        scope=caller.scope(),
    )
    table = await comparison.read(caller, request, asked.limit)
    if not table.rows:
        # This refuses a group that is unknown or out of reach.
        await call.group(asked.group_id)
    rows, hint = [], None
    for row in table.rows:
        cells = _cells(table, row)
        fitting = pages.fitting(cells, pages.PAGE_BYTES // len(table.rows))
        if fitting < len(cells):
            hint = "Some inputs or metrics did not fit. A lower limit leaves room for more."
        # A row names no other work, so under --account it has nothing to hide.
        operation = row.message.operation
        seconds = comparison.duration(operation)
        usd, points = formatting.tree_amounts(operation)
        rows.append(
            {"id": operation.id, **dict(cells[:fitting])}
            | present(
                status=formatting.state(operation),
                duration_seconds=None if seconds is None else round(seconds, 1),
                cost_usd=values.dollars(usd),
                net_charged_points=values.number(points) if points else None,
            )
        )
    return present(total=table.total, rows=rows, hint=hint)


def _cells(table: Table, row: Row) -> list[tuple[str, Any]]:
    """Returns a row's values, beginning with those that must not be cut off."""
    columns = dict.fromkeys([table.order, *table.labels, *table.measures])
    return [(str(one), _brief(row.values[one])) for one in columns if one in row.values]


def _brief(value: Any) -> Any:
    # JSON has no NaN and no infinities, so they go by name.
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if pages.size(value) <= _VALUE_BYTES:
        return value
    return pages.clip(value if isinstance(value, str) else pages.to_text(value), _VALUE_BYTES)
