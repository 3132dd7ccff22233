"""What the commands need to know of a group beyond the members that it still has."""

from runwatch import Client, Group, NotFound
from runwatch._frontend.trees import UNSUCCESSFUL


def is_short(group: Group) -> bool:
    """Whether the group has fewer members than its size."""
    return bool(group.limits and group.total - group.superseded < group.limits.size)


def awaits_members(rw: Client, id: str) -> bool:
    """Whether the group is short of its size, and still open."""
    try:
        group = rw.group(id)
    except NotFound:
        return False
    return is_short(group) and not group.closed


def deleted_failures(group: Group) -> dict[str, int]:
    """Counts, by state, the deleted members that did not succeed and have no rerun."""
    return {state: group.deleted[state] for state in UNSUCCESSFUL if group.deleted.get(state)}


def judge(rw: Client, id: str) -> tuple[Group, bool]:
    """Returns the group, and whether it has a member that did not succeed and has no rerun."""
    group = rw.group(id)
    while unsuccessful := _unsuccessful(group):
        if deleted_failures(group) or unsuccessful > group.superseded:
            return group, True
        # The counts do not say which members were rerun.
        failed = any(not member.rerun_as for member in rw.list(group=id, states=UNSUCCESSFUL))
        # A member that ended, was deleted or was rerun meanwhile may be wrong in that list.
        before, group = group, rw.group(id)
        if _outcomes(group) == _outcomes(before):
            return group, failed
    return group, False


def _unsuccessful(group: Group) -> int:
    return sum(group.counts.get(state, 0) for state in UNSUCCESSFUL)


def _outcomes(group: Group) -> tuple[int, int, dict[str, int]]:
    return _unsuccessful(group), group.superseded, deleted_failures(group)
