"""A call under --account, to which the work of every other account does not exist.

The server lets accounts share groups and trees, so their totals and cancels are not used as they
are. The groups that the agent makes get a prefix, so that its names meet no other account's.
"""

import asyncio
import copy
import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from runwatch import NotFound, Operation, WrongState
from runwatch._frontend import formatting
from runwatch._frontend.shortages import Shortage
from runwatch.mcp.call import Call
from runwatch.shared.errors import too_much
from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.status_service_pb2 import Group

_LONGEST_GROUP = 100
_CANCELS_AT_ONCE = 50
_IDS_AT_ONCE = 500
# This is how the server words the reason of a cancel that came from an ancestor.
_FROM_ABOVE = re.compile(r"([A-Za-z0-9._:-]{1,128}) (?:was cancelled|failed|timed out)")


@dataclass(frozen=True)
class AccountCall(Call):
    account: str

    async def get(self, id: str) -> Operation:
        # The server's own refusal would say if the id is that of a group.
        with suppress(NotFound):
            if (found := await self.client.get(id)).account == self.account:
                return await self.shown(found)
        raise _unknown(id)

    async def require(self, *ids: str | None) -> None:
        for id in filter(None, ids):
            await self.get(id)

    async def require_stoppable(self, operation: Operation) -> None:
        self._require_own(await self._with_descendants([await self.client.get(operation.id)]))

    async def all_shown(self, operations: Sequence[pb.Operation]) -> Sequence[pb.Operation]:
        named = sorted({id for operation in operations for id in _relatives(operation) if id})
        own = set()
        for start in range(0, len(named), _IDS_AT_ONCE):
            found = self.client.list(ids=named[start : start + _IDS_AT_ONCE], account=self.account)
            own |= {one.id async for one in found}
        return [self._redacted(operation, own) for operation in operations]

    def _redacted(self, whole: pb.Operation, own: set[str]) -> pb.Operation:
        """Removes all that may name or count others' work. `own` has the ids that may stay."""
        if whole.account != self.account:
            raise _unknown(whole.id)
        operation = copy.deepcopy(whole)
        operation.group_id = self.group_name(operation.group_id)
        operation.ClearField("tree")
        for field in ("parent_id", "root_id", "rerun_as"):
            if getattr(operation, field) not in own:
                setattr(operation, field, "")
        if (canceller := _canceller(whole)) and canceller not in own:
            operation.cancel_detail.reason = "the work above it has ended"
        if operation.HasField("blocker") and operation.blocker.holder_id not in own:
            operation.blocker.holder_id = ""
        if operation.HasField("holder"):
            operation.holder.worker = ""
        for attempt in operation.attempts:
            attempt.worker = ""
        for approval in operation.run.approvals:
            approval.decided_by = ""
        return operation

    async def shortage(self, operation: Operation) -> Shortage | None:
        """Gives no details, since workers' names and filters may name other customers."""
        is_missing = operation._message.blocker.no_worker
        return Shortage("unmatched", "no worker has asked for it") if is_missing else None

    @property
    def _prefix(self) -> str:
        return f"account_{hashlib.sha256(self.account.encode()).hexdigest()[:16]}."

    def group_name(self, id: str) -> str:
        return id.removeprefix(self._prefix)

    async def group_to_read(self, name: str) -> str:
        """Prefers the agent's own group to one in which a program has put the account's work."""
        # The plain name is asked for first, so that a refusal quotes it as it was typed.
        is_plain = await self._has_member(name)
        if len(name) > _LONGEST_GROUP:
            return name
        private = self._prefix + name
        return name if is_plain and not await self._has_member(private) else private

    async def group_to_join(self, name: str) -> str:
        if len(name) > _LONGEST_GROUP:
            raise too_much("group_id", f"is over {_LONGEST_GROUP} characters long")
        if (id := await self.group_to_read(name)) == name:
            async for member in self.client.list(group=id):
                if member.account != self.account:
                    raise WrongState(f"the group {name} takes no work from this connection")
        return id

    async def group(self, name: str, wait: int = 0) -> Group:
        id, members = await self._members(name)
        work = await self._with_descendants(members)
        own = [one for one in work if one.account == self.account]
        group = (await self.client.group(id)).proto
        if group.total != len(members) or len(own) != len(work):
            group = _totals(members, own)
        if wait and not group.done:
            async for _ in self.client.watch(
                group=id, account=self.account, endings_only=True, until_done=True, timeout=wait
            ):
                pass
            return await self.group(name)
        group.group_id, group.changed_by, group.changed_on_behalf_of = name, "", ""
        return group

    async def cancel_group(self, name: str, reason: str) -> Group:
        _, members = await self._members(name)
        self._require_own(await self._with_descendants(members))
        # Queued members go first, or they would start in the slots that the others free.
        members.sort(key=lambda member: member.state != "queued")
        ids = [member.id for member in members if not (member.tree or member).done]
        for start in range(0, len(ids), _CANCELS_AT_ONCE):
            some = ids[start : start + _CANCELS_AT_ONCE]
            await asyncio.gather(*(self.client.cancel(id, reason=reason) for id in some))
        return await self.group(name)

    async def _has_member(self, id: str) -> bool:
        return bool([1 async for _ in self.client.list(group=id, account=self.account, limit=1)])

    async def _members(self, name: str) -> tuple[str, list[Operation]]:
        id = await self.group_to_read(name)
        if members := [one async for one in self.client.list(group=id, account=self.account)]:
            return id, members
        raise NotFound(f"there is no group {name}", field="group_id")

    async def _with_descendants(self, tops: Sequence[Operation]) -> list[Operation]:
        """Returns the operations and all below them, of every account and once each."""
        children = defaultdict(list)
        for root in {top.root_id or top.id for top in tops if top.tree}:
            async for one in self.client.list(root=root):
                children[one.parent_id].append(one)
        found, unvisited = {}, list(tops)
        while unvisited:
            one = unvisited.pop()
            found[one.id] = one
            unvisited += children.pop(one.id, ())
        return list(found.values())

    def _require_own(self, work: Sequence[Operation]) -> None:
        if any(not one.done and one.account != self.account for one in work):
            raise WrongState("that would also stop work which this connection may not stop")


def _unknown(id: str) -> NotFound:
    return NotFound(f"there is no operation {id}")


def _relatives(operation: pb.Operation) -> tuple[str, ...]:
    family = operation.parent_id, operation.root_id, operation.rerun_as
    return *family, operation.blocker.holder_id, _canceller(operation)


def _canceller(operation: pb.Operation) -> str:
    """Returns the id of the ancestor whose ending has cancelled it, if one has."""
    named = _FROM_ABOVE.match(operation.cancel_detail.reason)
    return named[1] if named and operation.parent_id else ""


def _totals(members: Sequence[Operation], work: Sequence[Operation]) -> Group:
    """Counts some of a group's members. `work` has their descendants too, whose cost counts."""
    tasks = [one.generation for one in work if one.generation]
    return Group(
        done=all(member.done for member in members),
        total=len(members),
        counts=Counter(member.state for member in members),
        active=sum(_is_active(member._message) for member in members),
        superseded=sum(bool(member.rerun_as) for member in members),
        cost_usd=str(sum(formatting.whole_cost(one._message) for one in work)),
        net_charged_points=str(sum(task.settlement.net_charged_points for task in tasks)),
    )


def _is_active(operation: pb.Operation) -> bool:
    under_way = operation.state in (pb.STATE_STARTING, pb.STATE_RUNNING)
    return under_way or operation.HasField("holder") or formatting.is_winding_down(operation)
