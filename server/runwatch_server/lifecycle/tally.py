"""The running totals of an owner, and the rules of its limits."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from runwatch.shared.money import read_points, write_points
from runwatch.shared.states import UNFINISHED
from runwatch.v1.operation_pb2 import KIND_GENERATION, Tree
from runwatch.v1.status_service_pb2 import Group
from runwatch_server.common.formatting import state_name
from runwatch_server.common.record_pb2 import GroupControl, Record, StoredTally, TreeCancel, TreeTop
from runwatch_server.common.times import Now, assign
from runwatch_server.lifecycle import cost, states

_FIRST_WARNING = 80


class Share(NamedTuple):
    """What one operation adds to a tally."""

    state: int
    active: bool
    superseded: bool
    net_points: int
    fixed_cost: int
    rate: int

    @classmethod
    def of(cls, record: Record) -> Self:
        operation, points = record.operation, 0
        if operation.kind == KIND_GENERATION:
            points = read_points(operation.generation.settlement.net_charged_points)
        active, superseded = states.is_active(record), bool(operation.rerun_as)
        return cls(operation.state, active, superseded, points, *cost.line(record))


@dataclass(slots=True)
class Tally:
    """The fields are those of StoredTally, which describes them."""

    counts: Counter[int] = field(default_factory=Counter)
    active: int = 0
    superseded: int = 0
    deleted: int = 0
    fixed_cost: int = 0
    rate: int = 0
    net_points: int = 0
    deleted_cost: int = 0
    control: GroupControl | None = None
    expired_through: int = 0
    absent: int = 0
    absent_outcomes: Counter[int] = field(default_factory=Counter)
    erased: int = 0
    active_below: int = 0
    cancel: TreeCancel | None = None
    first_member: int = 0
    root: int = 0
    failures: int = 0
    replaced: bool = False
    last_ended_at: int = 0
    top: TreeTop | None = None

    @classmethod
    def of_tree(cls, parent: Record, now: int) -> Self:
        """The tally of a parent that is getting its first child."""
        tally = cls(root=parent.ancestors[0].seq if parent.ancestors else parent.seq)
        tally.move(None, Share.of(parent), now)
        if account := parent.operation.account:
            active = states.is_active(parent)
            tally.top = TreeTop(account=account, active=active, takes_slot=active)
        if budget := parent.operation.policy.budget_usd:
            # Only groups give warnings, so a tree counts as having given them all.
            tally.control = GroupControl(known_since=now, warned=100)
            tally.control.limits.budget_usd = budget
        return tally

    @classmethod
    def parse(cls, data: bytes) -> Self:
        stored = StoredTally.FromString(data)
        return cls(
            counts=Counter(dict(stored.counts)),
            active=stored.active,
            superseded=stored.superseded,
            deleted=stored.deleted,
            fixed_cost=int(stored.fixed_cost),
            rate=int(stored.rate),
            net_points=int(stored.net_points),
            deleted_cost=int(stored.deleted_cost),
            control=stored.control if stored.HasField("control") else None,
            expired_through=stored.expired_through,
            absent=stored.absent,
            absent_outcomes=Counter(dict(stored.absent_outcomes)),
            erased=stored.erased,
            active_below=stored.active_below,
            cancel=stored.cancel if stored.HasField("cancel") else None,
            first_member=stored.first_member,
            root=stored.root,
            failures=stored.failures,
            replaced=stored.replaced,
            last_ended_at=stored.last_ended_at,
            top=stored.top if stored.HasField("top") else None,
        )

    def serialise(self) -> bytes:
        """Amounts may pass 64 bits, and so are stored as text."""
        return StoredTally(
            counts=+self.counts,
            active=self.active,
            superseded=self.superseded,
            deleted=self.deleted,
            fixed_cost=str(self.fixed_cost),
            rate=str(self.rate),
            net_points=str(self.net_points),
            deleted_cost=str(self.deleted_cost),
            control=self.control,
            expired_through=self.expired_through,
            absent=self.absent,
            absent_outcomes=+self.absent_outcomes,
            erased=self.erased,
            active_below=self.active_below,
            cancel=self.cancel,
            first_member=self.first_member,
            root=self.root,
            failures=self.failures,
            replaced=self.replaced,
            last_ended_at=self.last_ended_at,
            top=self.top,
        ).SerializeToString()

    def move(self, old: Share | None, new: Share | None, at: int, *, member: bool = True) -> None:
        """Follows one operation's change, which took effect at the time `at`.

        A descendant of a group's member is no `member`, and adds only its amounts.
        """
        for share, sign in ((old, -1), (new, +1)):
            if not share:
                continue
            state, active, superseded, net_points, fixed_cost, rate = share
            if member:
                self.counts[state] += sign
                self.active += sign * active
                self.superseded += sign * superseded
            else:
                self.active_below += sign * active
            if net_points or fixed_cost or rate:
                self.net_points += sign * net_points
                self.fixed_cost += sign * fixed_cost
                self.rate += sign * rate
        if old and not new:
            self.deleted += not old.superseded
            self.deleted_cost += old.fixed_cost
        elif self.control and old and new and old[-2:] != new[-2:]:
            self.control.known_since = max(self.control.known_since, at)

    def remember(self, share: Share) -> None:
        """Follows the deletion of a group's member, which lowers none of the totals."""
        self.absent += 1
        self.absent_outcomes[share.state] += not share.superseded

    def supersede_absent(self, state: int) -> None:
        """Lets new work take the place of a deleted member that ended in this state."""
        if self.absent_outcomes[state]:
            self.absent_outcomes[state] -= 1
            self.superseded += 1

    @property
    def exists(self) -> bool:
        """Whether a group has had members, or has been given something that needs none."""
        return bool(self.counts.total() or self.deleted) or self._is_controlled

    def may_be_forgotten(self, *, named: bool) -> bool:
        """Unless a purge has named the group, what retention deleted of it must stay known."""
        gone = self.absent if named else min(self.absent, self.erased)
        return gone >= self.counts.total() and not self._is_controlled

    @property
    def _is_controlled(self) -> bool:
        return bool(self.control and (self.control.closed or self.control.limits.ListFields()))

    @property
    def awaits_members(self) -> bool:
        if self.control is None or self.control.closed:
            return False
        return self.counts.total() + self.deleted - self.superseded < self.control.limits.size

    @property
    def done(self) -> bool:
        begun = self.counts.total() + self.deleted or (self.control and self.control.closed)
        return bool(begun) and not self.awaits_members and not self.unfinished

    @property
    def unfinished(self) -> int:
        return sum(self.counts.get(state, 0) for state in UNFINISHED)

    @property
    def any_active(self) -> bool:
        """Whether a budget that is reached now would find work of a group to stop."""
        return bool(self.active or self.active_below)

    @property
    def pending_cancel(self) -> TreeCancel | None:
        """A tree's cancel, while some of its work may not have had it."""
        cancel = self.cancel
        return cancel if cancel and cancel.HasField("swept_through") and self.unfinished else None

    @property
    def max_parallel(self) -> int | None:
        """How many members may be active now."""
        if (control := self.control) is None:
            return None
        if control.limits.paused:
            return 0
        return control.limits.max_parallel if control.limits.HasField("max_parallel") else None

    @property
    def is_full(self) -> bool:
        return (limit := self.max_parallel) is not None and self.active >= limit

    def budget_due_at(self) -> int | None:
        """When the budget was reached, or will be if the machines that are up stay up."""
        if (control := self.control) is None or not control.limits.budget_usd:
            return None
        if control.HasField("budget_reached_at"):
            return control.budget_reached_at
        return self._share_used_at(control, 100)

    def warning_level(self, now: int) -> int:
        """The share of its budget, in percent, that a group should have been warned of."""
        if (control := self.control) is None or not control.limits.budget_usd:
            return 0
        if control.HasField("budget_reached_at"):
            return 100
        at = self._share_used_at(control, _FIRST_WARNING)
        return _FIRST_WARNING if at is not None and at <= now else 0

    def is_over_budget(self, now: int) -> bool:
        return (due_at := self.budget_due_at()) is not None and due_at <= now

    def deadline(self) -> int | None:
        """When a timer must next act on the owner."""
        at = self._budget_deadline()
        if cancel := self.pending_cancel:
            return cancel.swept_at if at is None else min(at, cancel.swept_at)
        return at

    def cost_at(self, now: int) -> int:
        """Machines that a reached budget is about to stop count only until then."""
        due_at = self.budget_due_at()
        return max(0, self.fixed_cost + self.rate * (now if due_at is None else min(now, due_at)))

    def to_group(self, group_id: str, now: Now) -> Group:
        group = Group(
            group_id=group_id,
            done=self.done,
            total=self.counts.total() + self.deleted,
            counts=_by_name(self.counts),
            deleted=_by_name(self.absent_outcomes),
            cost_usd=cost.rounded(self.cost_at(now.stored) + self.deleted_cost),
            net_charged_points=write_points(self.net_points),
            superseded=self.superseded,
            active=self.active,
        )
        if control := self.control:
            group.closed, group.changed_by = control.closed, control.changed_by
            group.changed_on_behalf_of = control.changed_on_behalf_of
            if control.HasField("changed_at"):
                assign(group.changed_at, control.changed_at)
            if control.limits.ListFields():
                group.limits.CopyFrom(control.limits)
            if control.limits.budget_usd:
                group.budget_used_usd = group.cost_usd
            if (due_at := self.budget_due_at()) is not None and due_at <= now.stored:
                final = control.HasField("budget_reached_at")
                offset = control.budget_clock_offset if final else now.step.offset
                assign(group.budget_reached_at, due_at - offset)
        return group

    def to_tree(self, now: int) -> Tree:
        return Tree(
            total=self.counts.total(),
            counts=_by_name(self.counts),
            done=not self.unfinished,
            failures=self.failures,
            cost_usd=cost.rounded(self.cost_at(now)),
            net_charged_points=write_points(self.net_points),
        )

    def _budget_deadline(self) -> int | None:
        if (control := self.control) is None or not control.limits.budget_usd:
            return None
        if control.HasField("budget_reached_at"):
            return control.budget_reached_at if control.HasField("swept_through") else None
        return self._share_used_at(control, 100 if control.warned else _FIRST_WARNING)

    def _share_used_at(self, control: GroupControl, percent: int) -> int | None:
        share = -(-cost.of_budget(control.limits.budget_usd) * percent // 100)
        fixed = self.fixed_cost + self.deleted_cost
        if fixed + self.rate * control.known_since >= share:
            return control.known_since
        return cost.reached_at(share, fixed, self.rate)


def _by_name(counts: Counter[int]) -> dict[str, int]:
    return {state_name(state): count for state, count in (+counts).items()}
