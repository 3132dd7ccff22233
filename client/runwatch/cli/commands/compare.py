"""`runwatch compare`."""

from contextlib import suppress
from typing import Annotated, Any

import typer

from runwatch import Client, NotFound
from runwatch._calls import filters
from runwatch._calls.compare import require_selected
from runwatch._frontend import comparison
from runwatch._frontend.connection import Server
from runwatch._frontend.options import Commands, argument, option, switch
from runwatch._transport.threads import drive
from runwatch._values.empty import optional_text
from runwatch.cli.options import common
from runwatch.cli.options.filters import Filters
from runwatch.cli.views.comparison import export_comparison, show_comparison
from runwatch.cli.views.output import remark, say_json_line
from runwatch.v1.operation_pb2 import KIND_JOB
from runwatch.v1.output_service_pb2 import CompareRequest

commands = Commands("Looking")

_ORDERS = "A metric's last:NAME, min:NAME or max:NAME; result:, input: or tag:KEY; cost; duration."
# Groups cannot be listed, so a refusal names those of this many of the latest operations.
_LATEST = 500


@commands.command()
def compare(
    selection: Filters,
    server: Server,
    ids: Annotated[
        list[str] | None, argument("GROUP", "Or a parent's id, or several operations' ids.")
    ] = None,
    by: Annotated[str | None, option("ORDER", f"{_ORDERS} Default: oldest first.")] = None,
    descending: Annotated[bool, switch("--desc", "Put the highest first.")] = False,
    limit: common.Limit = None,
    as_json: common.JsonLines = False,
    as_csv: common.Csv = False,
) -> None:
    """Rank a sweep: the inputs that differ, the metrics, the time and the cost.

    Examples:
      runwatch compare lr-sweep --by min:loss
      runwatch compare lr-sweep --by max:val_acc --desc --csv
      runwatch compare --parent search-7 --by result:score --state succeeded
    """
    common.require_one_format(as_json, as_csv)
    for_people = not (as_json or as_csv)
    most = common.screenful(limit, for_people=for_people) or limit
    with server.connect() as rw:
        selected = _selected(rw, common.split_ids(ids) or [], selection)
        request = CompareRequest(
            filter=filters.select(**selected, read_only=True),
            order_by=optional_text(by, "order_by"),
            descending=descending,
            scope=rw._caller.scope(),
        )
        table = drive(comparison.read(rw._caller, request, most))
        if not table.rows:
            drive(require_selected(rw._caller, request))
            remark("no operation matches")
    if as_json:
        for row in table.rows:
            say_json_line(row.message)
    elif as_csv:
        export_comparison(table)
    elif table.rows:
        show_comparison(table)
        if (
            table.total > 1
            and not table.labels
            and table.rows[0].message.operation.kind == KIND_JOB
        ):
            remark("no input differs; `exec` stores no arguments, so give it --input or --tag")
    if limit is None and len(table.rows) < table.total:
        remark(f"these are the first {most} of {table.total:,}; --limit N or a pipe gives more")


def _selected(rw: Client, ids: list[str], selection: dict[str, Any]) -> dict[str, Any]:
    """Adds to the filters what the arguments name: a group, a parent or some operations."""
    selected = selection | {"ids": None}
    if len(ids) > 1:
        known = {operation.id for operation in rw.list(ids=ids)}
        if unknown := [id for id in ids if id not in known]:
            raise NotFound(f"there is no operation {comparison.some(unknown)}")
        return selected | {"ids": ids}
    if ids:
        role = _role(rw, ids[0])
        if selected[role] not in (None, ids[0]):
            raise typer.BadParameter(f"{ids[0]} is a {role} already, so leave out --{role}")
        return selected | {role: ids[0]}
    if selection["group"] and not _is_group(rw, selection["group"]):
        raise _unknown(rw, f"group {selection['group']}")
    if not any(selection[name] for name in ("group", "parent", "root")):
        raise typer.BadParameter("name a group or some operations, or give --parent or --root")
    return selected


def _role(rw: Client, id: str) -> str:
    if _is_group(rw, id):
        return "group"
    for operation in rw.list(ids=id):
        return "parent" if operation.tree else "ids"
    raise _unknown(rw, f"group or operation {id}")


def _is_group(rw: Client, id: str) -> bool:
    with suppress(NotFound):
        return bool(rw.group(id))
    return False


def _unknown(rw: Client, what: str) -> NotFound:
    groups = dict.fromkeys(one.group_id for one in rw.list(limit=_LATEST) if one.group_id)
    latest = f"; the latest groups are {comparison.some(groups)}" if groups else ""
    return NotFound(f"there is no {what}{latest}")
