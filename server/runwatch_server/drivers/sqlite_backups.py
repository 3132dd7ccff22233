"""Backs a SQLite database up, and restores it."""

import contextlib
import os
import sqlite3
import tempfile
from pathlib import Path

from runwatch.shared.errors import SetupError
from runwatch_server.drivers.sqlite import Sqlite, explained
from runwatch_server.sql.schema import VERSION_TABLE


def back_up(database: Sqlite, target: Path) -> None:
    """Copies the file in one read transaction, which is consistent and blocks no writer."""
    if target.exists():
        raise SetupError(f"{target} exists; name a new file")
    partial = target.with_name(f"{target.name}.partial")
    with explained(f"cannot write {target}"), database.for_operator() as connection:
        partial.unlink(missing_ok=True)
        partial.touch(mode=0o600)
        try:
            connection.exec_driver_sql("VACUUM INTO :target", {"target": str(partial)})
            # An older SQLite does not flush the copy.
            with partial.open("rb+") as copy:
                os.fsync(copy.fileno())
            partial.rename(target)
        finally:
            partial.unlink(missing_ok=True)


def restore(database: Sqlite, backup: Path) -> Path:
    """Puts a backup in the file's place, and returns the folder that has the old files.

    An old write-ahead log would be applied to the backup, and damage it.
    """
    partial = Path(f"{database.path}.partial")
    with database.reserve(), explained(f"cannot restore {database.label}"):
        try:
            _copy_backup(backup, partial)
            aside = Path(tempfile.mkdtemp(prefix="replaced-", dir=database.path.parent))
            for file in (Path(f"{database.path}{suffix}") for suffix in ("-wal", "-shm", "")):
                if file.exists():
                    file.rename(aside / file.name)
            partial.rename(database.path)
        finally:
            partial.unlink(missing_ok=True)
    return aside


def _copy_backup(backup: Path, target: Path) -> None:
    target.unlink(missing_ok=True)
    target.touch(mode=0o600)
    try:
        with (
            contextlib.closing(
                sqlite3.connect(f"{backup.resolve().as_uri()}?mode=ro", uri=True)
            ) as old,
            contextlib.closing(sqlite3.connect(target)) as new,
        ):
            old.execute(f"SELECT version_num FROM {VERSION_TABLE}")
            old.backup(new)
    except sqlite3.Error as error:
        raise SetupError(f"cannot read {backup} as a backup of Runwatch: {error}") from None
