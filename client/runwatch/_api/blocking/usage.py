# Generated from asyncio/usage.py by `make format`. Edit that file instead.
"""Methods that report and correct what work has cost."""

from collections.abc import Mapping
from datetime import date

from runwatch._api.base import ClientBase
from runwatch._calls import filters
from runwatch._models.accounting import Usage
from runwatch._models.operation import Operation
from runwatch._transport import rpc
from runwatch._transport.caller import new_request_id
from runwatch._transport.threads import drive
from runwatch._values.relatives import Work, scope_for
from runwatch._values.scalars import Money, Several, several, to_money, to_timestamp
from runwatch._values.zones import as_moment
from runwatch.v1 import usage_service_pb2 as pb

# The server adds up a report in slices, between other calls.
_REPORT_SECONDS = 600


class UsageMethods(ClientBase):
    def usage(
        self,
        *,
        start: date | None = None,
        end: date | None = None,
        by: Several = None,
        time_zone: str = "UTC",
        ids: Several = None,
        kinds: Several = None,
        states: Several = None,
        names: Several = None,
        group: str | None = None,
        parent: Work | None = None,
        root: Work | None = None,
        roots_only: bool = False,
        tags: Mapping[str, str] | None = None,
        account: str | None = None,
        workspace: str | None = None,
        environment: str | None = None,
    ) -> Usage:
        """Adds up the cost and the points that accrued from `start` until just before `end`.

        `by` takes "day", "month", "name", "root_name", "kind", "group", "account", "workspace",
        "spend_key" and "tag:KEY". Days and months begin in `time_zone`, and so does a bound that
        is a date.
        """
        filter = filters.select(
            ids,
            kinds,
            names,
            group,
            tags,
            states,
            account=account,
            parent=parent,
            root=root,
            roots_only=roots_only,
            read_only=True,
        )
        request = pb.GetUsageRequest(
            start=to_timestamp(as_moment(start, time_zone), "start"),
            end=to_timestamp(as_moment(end, time_zone), "end"),
            filter=filter,
            group_by=several(by, "by"),
            time_zone=time_zone,
            scope=scope_for(self._caller.scope(workspace, environment), parent, root),
        )
        report = pb.GetUsageResponse()
        while filter is not None:
            page = drive(self._caller.call(rpc.GET_USAGE, request, takes=_REPORT_SECONDS))
            report.rows.extend(page.rows)
            report.total.CopyFrom(page.total)
            if not page.next_page_token:
                break
            request.page_token = page.next_page_token
        return Usage(report)

    def adjust(
        self, id: str, usd: Money, *, reason: str = "", request_id: str | None = None
    ) -> Operation:
        """Corrects what an operation cost by `usd`, which may be negative.

        The sum of corrections is its `adjustment_usd`, and `cost_usd` stays as it is. Each
        `request_id` counts once, however often you call. If the call is a repeat and the operation
        has been deleted, only its id, scope, kind and state are left.
        """
        request = pb.AdjustRequest(
            id=id, usd=to_money(usd, "usd"), reason=reason, request_id=new_request_id(request_id)
        )
        return Operation((drive(self._caller.call_in_scope(rpc.ADJUST, request))).operation)
