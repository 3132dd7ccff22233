# Generated from asyncio/control.py by `make format`. Edit that file instead.
"""Methods that limit, cancel and erase work, and decide on approvals."""

from collections.abc import Mapping

from runwatch._api.base import ClientBase
from runwatch._calls import filters
from runwatch._models.accounting import PurgeResult
from runwatch._models.operation import Group, Operation
from runwatch._transport import rpc
from runwatch._transport.caller import new_request_id
from runwatch._transport.threads import drive
from runwatch._values.relatives import Work, scope_for
from runwatch._values.scalars import Money, Several, several, to_money
from runwatch.shared.errors import invalid
from runwatch.v1 import run_pb2
from runwatch.v1 import status_service_pb2 as pb
from runwatch.v1.operation_pb2 import Filter, GroupLimits, Scope
from runwatch.v1.worker_service_pb2 import PurgeRequest, PurgeResponse, SetGroupRequest

# The server erases in slices, between other writes.
_PURGE_SECONDS = 3600


class ControlMethods(ClientBase):
    def cancel(self, id: str, *, reason: str = "", on_behalf_of: str = "") -> Operation:
        """Asks the work and all below it to stop, without waiting. What has ended stays so.

        The result's `changed` is False if all of it had already ended or been asked to stop.
        """
        request = pb.CancelRequest(
            id=id, reason=reason, on_behalf_of=on_behalf_of, request_id=new_request_id()
        )
        response = drive(self._caller.call_in_scope(rpc.CANCEL, request))
        return Operation(response.operation, response.changed)

    def cancel_group(
        self, group: str, *, reason: str = "", on_behalf_of: str = "", close: bool = False
    ) -> Group:
        """Cancels every unfinished operation that is in the group now, or below a member.

        With `close`, the group also refuses later members, and waits for no `size`.
        """
        request = pb.CancelGroupRequest(
            group_id=group, reason=reason, on_behalf_of=on_behalf_of, close=close
        )
        return Group((drive(self._caller.call_in_scope(rpc.CANCEL_GROUP, request))).group)

    def set_group(
        self,
        group: str,
        *,
        max_parallel: int | None = None,
        budget_usd: Money | None = None,
        size: int | None = None,
        paused: bool | None = None,
        clear: Several = None,
    ) -> Group:
        """Changes the given limits of a group, which need not have a member yet.

        While it is `paused`, no member is claimed, and its `max_parallel` is kept. `clear` removes
        "max_parallel", "budget_usd" or "size", and "closed" opens the group again. Changing a limit
        that is set, resuming, reopening, or stopping members needs the cancel permission too.
        """
        # On the wire this means "no change", so the call would do nothing and say nothing.
        if size == 0:
            raise invalid("size", 'is 0; to remove it, pass clear="size"')
        limits = GroupLimits(
            max_parallel=max_parallel,
            budget_usd=to_money(budget_usd, "budget_usd"),
            size=size or 0,
            paused=paused,
        )
        request = SetGroupRequest(group_id=group, limits=limits, clear=several(clear, "clear"))
        return Group((drive(self._caller.call_in_scope(rpc.SET_GROUP, request))).group)

    def purge(
        self,
        ids: Several = None,
        *,
        group: str | None = None,
        parent: Work | None = None,
        root: Work | None = None,
        account: str | None = None,
        kinds: Several = None,
        states: Several = None,
        names: Several = None,
        tags: Mapping[str, str] | None = None,
    ) -> PurgeResult:
        """Erases the matching finished operations for good, with their inputs, events and output.

        It needs `ids`, `group`, `parent`, `root` or `account`, and the admin permission. An
        `account` that is named alone also loses its name, once it has no points and no unfinished
        work.
        """
        filter = filters.select(
            ids, kinds, names, group, tags, states, account=account, parent=parent, root=root
        )
        if filter is None:
            return PurgeResult(PurgeResponse())
        return self._purge(filter, scope=scope_for(self._caller.scope(), parent, root))

    def _purge(
        self, filter: Filter, through_revision: int | None = None, scope: Scope | None = None
    ) -> PurgeResult:
        request = PurgeRequest(
            filter=filter, through_revision=through_revision, scope=scope or self._caller.scope()
        )
        response = drive(self._caller.call(rpc.PURGE, request, takes=_PURGE_SECONDS))
        return PurgeResult(response)

    def approve(self, id: str, *, key: str, comment: str = "", on_behalf_of: str = "") -> Operation:
        """Lets a run that awaits an approval go on.

        `key` names the question, so that the answer cannot land on a later one. The result's
        `changed` is False if it had already been approved, and then `comment` is not kept.
        """
        request = pb.DecideRequest(id=id, key=key, comment=comment, on_behalf_of=on_behalf_of)
        request.decision = run_pb2.DECISION_APPROVED
        return self._decide(request)

    def reject(self, id: str, *, key: str, comment: str = "", on_behalf_of: str = "") -> Operation:
        """Refuses the approval `key`, which fails the run unless it was asked as optional."""
        request = pb.DecideRequest(id=id, key=key, comment=comment, on_behalf_of=on_behalf_of)
        request.decision = run_pb2.DECISION_REJECTED
        return self._decide(request)

    def _decide(self, request: pb.DecideRequest) -> Operation:
        request.request_id = new_request_id()
        response = drive(self._caller.call_in_scope(rpc.DECIDE, request))
        return Operation(response.operation, response.changed)
