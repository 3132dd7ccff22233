"""Gates, at which queued work waits, and the rank that orders it."""

from collections.abc import Iterable
from typing import NamedTuple

from runwatch.v1 import operation_pb2 as pb
from runwatch_server.common import bounds
from runwatch_server.common.selection import Scope, TallyKey

_SEQ_BITS = 54
# No work has a rank as late as this.
LAST_RANK = 2**63 - 1


class Gate(NamedTuple):
    """Anything that can block queued work: a group with limits, or a lock."""

    kind: str
    workspace: str
    environment: str
    name: str

    @classmethod
    def parse(cls, text: str) -> "Gate":
        return cls(*text.split("/", 3))

    @classmethod
    def of_group(cls, key: TallyKey) -> "Gate":
        return cls("group", key.workspace, key.environment, key.group_id)

    @classmethod
    def of_locks(cls, scope: Scope | pb.Scope, names: Iterable[str]) -> list["Gate"]:
        return [cls("lock", scope.workspace, scope.environment, name) for name in names]

    def __str__(self) -> str:
        """The name under which it is stored. No part but the last can hold a slash."""
        return "/".join(self)

    @property
    def channel(self) -> str:
        return f"gate/{self}"

    @property
    def group_key(self) -> TallyKey:
        return TallyKey(self.name, self.workspace, self.environment)


def rank_of(priority: int, seq: int) -> int:
    """The highest priority comes first, and then the earliest created."""
    return (bounds.PRIORITY - priority) << _SEQ_BITS | seq


def seq_of(rank: int) -> int:
    return rank & ((1 << _SEQ_BITS) - 1)
