"""Tells the SQLite file that the last server left from a copy that has taken its place."""

import contextlib
import hashlib
from pathlib import Path

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


def read_origin(database: Path, schema_version: int) -> int:
    """Returns a fingerprint of facts that no way of restoring the file keeps all of.

    - A copy of the folder gives the marker another time of change, which no program can set.
    - A copy of the file alone, made while no server ran, belongs to an earlier marker.
    - SQLite's own ways of copying a busy database give the copy another schema version.
    - A snapshot of the whole disk is used after a reboot.
    """
    facts: list[object] = [database.stat().st_ino, schema_version]
    with contextlib.suppress(FileNotFoundError):
        facts.append(_marker(database).stat().st_ctime_ns)
    with contextlib.suppress(OSError):
        facts.append(_BOOT_ID.read_text())
    return int.from_bytes(hashlib.blake2b(repr(facts).encode(), digest_size=7).digest())


def renew_marker(database: Path) -> None:
    _marker(database).touch()


def _marker(database: Path) -> Path:
    return Path(f"{database}.origin")
