"""Gates, at which queued work waits, and the rank that orders it."""

from typing import NamedTuple

from runwatch.v1 import operation_pb2 as pb
from runwatch_server.common import bounds
from runwatch_server.common.selection import Owner, Scope

_SEQ_BITS = 54
RANKS_A_PRIORITY = 1 << _SEQ_BITS
# No work has a rank as late as this.
LAST_RANK = 2**63 - 1


class Gate(NamedTuple):
    """Anything that can block queued work: a group, its budget, a lock or an account.

    No row of the queue waits at an account's gate, since claims pass over its subqueues instead.
    """

    kind: str
    workspace: str
    environment: str
    name: str

    @classmethod
    def parse(cls, text: str) -> "Gate":
        return cls(*text.split("/", 3))

    @classmethod
    def of_owner(cls, owner: Owner) -> "Gate":
        return cls("group", owner.workspace, owner.environment, owner.id)

    @classmethod
    def of_budget(cls, group: Owner) -> "Gate":
        """The gate for descendants of a group's members, which need none of its slots."""
        return cls("budget", group.workspace, group.environment, group.id)

    @classmethod
    def of_account(cls, scope: Scope | pb.Scope, account: str) -> "Gate":
        return cls("account", scope.workspace, scope.environment, account)

    def __str__(self) -> str:
        """The name under which it is stored. No part but the last can hold a slash."""
        return "/".join(self)

    @property
    def default(self) -> "Gate":
        """For an account's gate, the one that stands for the default of its scope's accounts."""
        return self._replace(name="")

    @property
    def channel(self) -> str:
        return f"gate/{self}"

    @property
    def channels(self) -> list[str]:
        """All on which its opening may be signalled."""
        default = [self.default.channel] if self.is_account else []
        return [self.channel, *default]

    @property
    def is_account(self) -> bool:
        return self.kind == "account"

    @property
    def owner(self) -> Owner | None:
        """The owner whose limits it stands for, if it is an owner's gate."""
        is_owners = self.kind in ("group", "budget")
        return Owner(self.name, self.workspace, self.environment) if is_owners else None


class Blocked(NamedTuple):
    # Work that waits for a holder to wind down is at no gate.
    gate: Gate | None
    reason: pb.QueueReason.ValueType
    detail: pb.Blocker


def rank_of(priority: int, seq: int) -> int:
    """The highest priority comes first, and then the earliest created."""
    return (bounds.PRIORITY - priority) << _SEQ_BITS | seq


def seq_of(rank: int) -> int:
    return rank % RANKS_A_PRIORITY
