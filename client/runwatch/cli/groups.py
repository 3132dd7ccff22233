"""What the commands need to know of a group beyond the members that it still has."""

from runwatch._client import Client
from runwatch._errors import NotFound
from runwatch._models.operation import Group

_UNSUCCESSFUL = ("failed", "cancelled", "timed_out")


def is_short(group: Group) -> bool:
    """Whether the group has fewer members than its size."""
    return bool(group.limits and group.total - group.superseded < group.limits.size)


def short_of_size(rw: Client, id: str | None) -> Group | None:
    """Returns the group if it has fewer members than its size."""
    try:
        group = rw.group(id) if id else None
    except NotFound:
        return None
    return group if group and is_short(group) else None


def deleted_failures(group: Group) -> dict[str, int]:
    """Counts, by state, the deleted members that did not succeed and have no rerun."""
    return {state: group.deleted[state] for state in _UNSUCCESSFUL if group.deleted.get(state)}


def judge(rw: Client, id: str) -> tuple[Group, bool]:
    """Returns the group, and whether it is done with a member that failed and has no rerun."""
    group = rw.group(id)
    while group.done:
        unsuccessful = sum(group.counts.get(state, 0) for state in _UNSUCCESSFUL)
        if deleted_failures(group) or unsuccessful > group.superseded:
            return group, True
        if not unsuccessful:
            break
        # The counts do not say which members were rerun.
        failed = any(not member.rerun_as for member in rw.list(group=id, states=_UNSUCCESSFUL))
        # A member that was deleted or rerun meanwhile may be missing from that list.
        before, group = group, rw.group(id)
        if (group.counts, group.deleted) == (before.counts, before.deleted):
            return group, failed
    return group, False
