"""Tells the SQLite file that the last server left from a copy that has taken its place."""

import contextlib
import hashlib
import os
from pathlib import Path

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


def read_origin(database: Path, schema_version: int, alive_at: int) -> int:
    """Returns a fingerprint of facts that no way of restoring the file keeps all of.

    - A copy of the folder gives the marker another time of change, which no program can set.
    - A copy of the file alone is behind the commit that was last noted beside it.
    - SQLite's own ways of copying a busy database give the copy another schema version.
    - A snapshot of the whole disk is used after a reboot.
    """
    marker = Path(f"{database}.origin")
    facts: list[object] = [database.stat().st_ino, schema_version]
    with contextlib.suppress(OSError):
        if not marker.exists() or _last_noted(database) > alive_at:
            marker.touch()
        facts.append(marker.stat().st_ctime_ns)
    with contextlib.suppress(OSError):
        facts.append(_BOOT_ID.read_text())
    return int.from_bytes(hashlib.blake2b(repr(facts).encode(), digest_size=7).digest())


def note_commit(database: Path, alive_at: int) -> None:
    """Overwrites the note in place, which needs no space on a full disk."""
    with contextlib.suppress(OSError):
        descriptor = os.open(f"{database}.commit", os.O_WRONLY | os.O_CREAT, 0o600)
        with open(descriptor, "wb") as note:
            note.write(alive_at.to_bytes(8))


def _last_noted(database: Path) -> int:
    try:
        return int.from_bytes(Path(f"{database}.commit").read_bytes())
    except FileNotFoundError:
        return 0
