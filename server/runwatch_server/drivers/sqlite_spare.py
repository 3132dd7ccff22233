"""Disk space that is set aside beside a SQLite file, since deleting rows takes space too."""

import contextlib
import os
import resource
import shutil
import threading
import time
from pathlib import Path

import structlog

from runwatch_server.common.bounds import MIB

_log = structlog.get_logger()

_LARGEST = 64 * MIB
_GROWTH = 8 * MIB
# This much is held back until the next start, which needs it for SQLite's `-shm` file.
_FOR_STARTING = MIB // 4
# The write that asked for the space gets this long to use it.
_NEEDED_SECONDS = 30


class Spare:
    """A file that holds nothing, and is given up when the disk is full."""

    def __init__(self, database: Path) -> None:
        # From when the space is given up until the disk has room again.
        self.in_use = False
        self._database = database
        self._path = Path(f"{database}.spare")
        self._needed_until = 0.0
        self._guard = threading.Lock()

    @property
    def largest(self) -> int:
        """The write-ahead log is kept to half of this, so that it can always be written back."""
        return min(_LARGEST, shutil.disk_usage(self._path.parent).total // 8, file_limit() // 4)

    def use_if_full(self) -> None:
        if shutil.disk_usage(self._path.parent).free < _FOR_STARTING:
            self.use(keep=0)

    def use(self, keep: int = _FOR_STARTING) -> None:
        with self._guard, contextlib.suppress(OSError):
            self._needed_until = time.monotonic() + _NEEDED_SECONDS
            if not self.in_use:
                self.in_use = True
                _log.error("the disk is full; only writes that need no more space will succeed")
            os.truncate(self._path, min(keep, _size(self._path)))

    def replenish(self, *, stopping: bool = False) -> None:
        """Grows the file along with the database, and takes back space that is free again."""
        stored = _size(self._database) + _size(Path(f"{self._database}-wal"))
        wanted = min(self.largest, MIB + 2 * stored)
        with self._guard, contextlib.suppress(OSError):
            missing, free = wanted - _size(self._path), shutil.disk_usage(self._path.parent).free
            # Without a margin, a disk that is nearly full would go back and forth.
            has_room = free - missing >= wanted >= _FOR_STARTING
            if not (has_room or stopping) and time.monotonic() < self._needed_until:
                return
            if (growth := min(missing, free - _FOR_STARTING, _GROWTH)) > 0:
                with self._path.open("ab") as file:
                    # A file system that compresses would set nothing aside for zeros.
                    file.write(os.urandom(growth))
            if self.in_use and has_room and missing <= _GROWTH:
                self.in_use = False
                _log.info("the disk has room again")


def file_limit() -> int:
    """The size beyond which this process may write no file, as set by `ulimit -f`."""
    limit, _ = resource.getrlimit(resource.RLIMIT_FSIZE)
    return 2**62 if limit == resource.RLIM_INFINITY else limit


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
