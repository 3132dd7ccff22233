"""Tells whether any process of a process group still runs."""

import os
from contextlib import suppress
from pathlib import Path


class GroupMembers:
    """Does not count zombies, which stay for good in a container that has no init process.

    Only Linux shows them, in /proc. Elsewhere a group lives for as long as it can be signalled.
    """

    def __init__(self, group: int) -> None:
        self._group = group
        # All processes are searched only when this one has gone.
        self._last_seen = str(group)

    def any_running(self) -> bool:
        try:
            os.killpg(self._group, 0)
        except (ProcessLookupError, PermissionError):
            return False
        if self._runs(self._last_seen):
            return True
        has_zombies = False
        with suppress(OSError):
            for pid in filter(str.isdecimal, os.listdir("/proc")):
                if runs := self._runs(pid):
                    self._last_seen = pid
                    return True
                has_zombies |= runs is False
        return not has_zombies

    def _runs(self, pid: str) -> bool | None:
        """Returns None for a process that is not in the group."""
        with suppress(OSError, IndexError, ValueError):
            fields = Path("/proc", pid, "stat").read_bytes().rpartition(b")")[2].split()
            state, group, threads = fields[0], int(fields[2]), int(fields[17])
            if group == self._group:
                # A process shows as a zombie as soon as its first thread has ended.
                return state != b"Z" or threads > 1
        return None
