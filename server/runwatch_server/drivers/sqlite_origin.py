"""Tells the SQLite file that the last server left from a copy that has taken its place."""

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
# Anyone can put a link or a pipe in the temporary folder.
_NO_TRAPS = os.O_NOFOLLOW | os.O_NONBLOCK


def read_origin(database: Path, schema_version: int, alive_at: int) -> int:
    """Returns a fingerprint of facts that no way of restoring the file keeps all of.

    - A copy of the folder gives the marker another time of change, which no program can set.
    - A copy of the file alone is behind the commit that was last noted beside it.
    - SQLite's own ways of copying a busy database give the copy another schema version.
    - A file system that was rolled back is behind the commit that was last noted outside it.
    - A snapshot of the whole disk is used after a reboot.
    """
    marker = Path(f"{database}.origin")
    facts: list[object] = [database.stat().st_ino, schema_version]
    with contextlib.suppress(OSError):
        if (
            not marker.exists()
            or _last_noted(database) > alive_at
            or _rolled_back(database, alive_at)
        ):
            marker.touch()
        facts.append(marker.stat().st_ctime_ns)
    with contextlib.suppress(OSError):
        facts.append(_BOOT_ID.read_text())
    return int.from_bytes(hashlib.blake2b(repr(facts).encode(), digest_size=7).digest())


def note_commit(database: Path, alive_at: int) -> None:
    with contextlib.suppress(OSError):
        _write_note(Path(f"{database}.commit"), alive_at)
    with contextlib.suppress(OSError):
        if outer := _outer_note(database):
            _write_note(outer, alive_at)


def _write_note(path: Path, alive_at: int) -> None:
    """Overwrites the note in place, which needs no space on a full disk."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | _NO_TRAPS, 0o600), "wb") as note:
        note.write(alive_at.to_bytes(8))


def _outer_note(database: Path) -> Path | None:
    """A place in the temporary folder, unless that would be rolled back with the database."""
    folder = Path(tempfile.gettempdir())
    if folder.stat().st_dev == database.stat().st_dev:
        return None
    return folder / f"runwatch-{hashlib.blake2b(bytes(database), digest_size=8).hexdigest()}.commit"


def _rolled_back(database: Path, alive_at: int) -> bool:
    """A note that is gone, or another user's, cannot rule a rollback out."""
    try:
        if not (outer := _outer_note(database)):
            return False
        with open(os.open(outer, os.O_RDONLY | _NO_TRAPS), "rb") as note:
            is_ours = os.fstat(note.fileno()).st_uid == os.geteuid()
            return not is_ours or int.from_bytes(note.read(8)) > alive_at
    except OSError:
        return True


def _last_noted(database: Path) -> int:
    try:
        return int.from_bytes(Path(f"{database}.commit").read_bytes())
    except FileNotFoundError:
        return 0
