"""What the commands that wait need to know of a group beyond its members."""

from runwatch._client import Client
from runwatch._errors import NotFound
from runwatch._models.operation import Group


def short_of_size(rw: Client, id: str | None) -> Group | None:
    """Returns the group if it has fewer members than its size."""
    try:
        group = rw.group(id) if id else None
    except NotFound:
        return None
    short = group and group.limits and group.total - group.superseded < group.limits.size
    return group if short else None
