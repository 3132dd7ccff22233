"""Backups of a busy database, and real restores, by the commands of docs/deployment.md."""

import os
import sqlite3
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from runwatch import Client, LogReplaced
from runwatch.shared.errors import SetupError
from runwatch_server import admin
from tests.ops.manual import example
from tests.replicas.faults import read_log, synced_watch, take
from tests.support.databases import change
from tests.support.servers import eventually
from tests.support.shell import run_script

COMMANDS = {"sqlite": ("db backup", "db restore m"), "postgres": ("pg_dump", "pg_restore")}


@contextmanager
def busy(api, pause=0.0):
    """Keeps the writer at work. Gives the revisions that have been answered so far."""
    answered, enough = [], False

    def write():
        while not enough:
            answered.append(api.BatchCreate(specs=[{}] * 5).revision)
            time.sleep(pause)

    with ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(write) for _ in range(4)]
        try:
            yield eventually(lambda: answered)
        finally:
            enough = True
    for writer in writers:
        writer.result()


@pytest.mark.slow
def test_a_restore_brings_back_a_whole_moment_and_refuses_older_cursors(
    backend, db, start_server, connect, program, tmp_path
):
    back_up, restore = map(example, COMMANDS[backend])
    programs = [program("postgres")] if backend == "postgres" else []
    server = start_server(db=db)
    api = connect(server)
    api.create("work")
    api.create("chatty")
    kept_position = api.Append(id="chatty", chunks=[{"text": "kept\n"}]).position
    with busy(api, pause=0.03) as answered:
        before = max(answered)
        run_script(back_up, tmp_path, *programs, RUNWATCH_DB=db)
    lost_position = api.Append(id="chatty", chunks=[{"text": "lost\n"}] * 5).position
    lost, old = api.create("lost"), api.List()
    with Client(server.address) as rw, ThreadPoolExecutor() as pool:
        waiter = pool.submit(rw.wait, "work", timeout=90)
        eventually(lambda: server.metric("runwatch_watchers"))
        server.kill()
        run_script(restore, tmp_path, *programs, RUNWATCH_DB=db)
        server.start()

        log, operations = read_log(api), api.list()
        assert before <= len(log) < lost.revision
        assert [event.revision for event in log] == list(range(1, len(log) + 1))
        assert [event.operation for event in log] == operations[::-1]
        cancelled = api.Cancel(id="work").operation.revision
        assert waiter.result().state == "cancelled"

    def require_refused(revision, position):
        api.BatchCreate(specs=[{}] * 100)
        for _ in range(10):
            api.Append(id="chatty", chunks=[{"text": "new\n"}])
        for log_id in (old.log_id, ""):
            with pytest.raises(LogReplaced):
                next(api.Watch(after_revision=revision, log_id=log_id))
        with pytest.raises(LogReplaced):
            next(api.ReadOutput(id="chatty", after_position=position))

    with pytest.raises(LogReplaced):
        next(api.ReadOutput(id="chatty", after_position=lost_position))
    require_refused(lost.revision, lost_position)
    with api.Watch(after_revision=len(log), log_id=old.log_id) as covered:
        assert take(covered, 1)[0] == (cancelled, "work")
    for start in ({"after_position": kept_position}, {"tail_bytes": 40}):
        (output,) = api.ReadOutput(id="chatty", **start)
        assert [chunk.text for chunk in output.chunks] == ["new\n"] * 10

    # What the first restore gave out is lost in the second.
    server.kill()
    run_script(restore, tmp_path, *programs, RUNWATCH_DB=db)
    server.start()
    require_refused(cancelled, output.chunks[0].position)

    with synced_watch(api) as stream:
        admin.mark_restored(db)
        with pytest.raises(LogReplaced):
            list(stream)
    assert "Traceback" not in server.log


@pytest.mark.slow
def test_a_backup_from_just_after_a_jump_can_be_restored_twice_too(
    backend, db, start_server, connect, program, tmp_path
):
    back_up, restore = map(example, COMMANDS[backend])
    programs = [program("postgres")] if backend == "postgres" else []
    server = start_server(db=db)
    api = connect(server)
    api.create()
    # The next write finds that the database has moved, as after a restart of PostgreSQL.
    change(db, "UPDATE counter SET origin = 1")
    api.create()
    run_script(back_up, tmp_path, *programs, RUNWATCH_DB=db)
    lost = api.create().revision
    for _ in range(2):
        server.kill()
        run_script(restore, tmp_path, *programs, RUNWATCH_DB=db)
        server.start()
        new = api.create().revision
        assert new > lost
        with pytest.raises(LogReplaced):
            next(api.Watch(after_revision=lost))
        lost = new


# Each makes the folder `backup` from the folder `data`, and later restores it.
WAYS_WITH_SQLITE = {
    "a copy of the stopped file": ("cp data/db backup/", "rm -f data/db-*; cp backup/db data/db"),
    "a snapshot of the busy files": ("cp data/db data/db-wal backup/", "cp backup/* data/"),
    "a copy of the folder": ("cp -a data/. backup/", "rm -f data/db-*; cp -a backup/. data/"),
    "SQLite's own backup": (
        "python -c \"import sqlite3 as s; s.connect('data/db').backup(s.connect('backup/db'))\"",
        "rm -f data/db-*; cp backup/db data/db",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS_WITH_SQLITE)
def test_other_ways_of_restoring_a_file_are_noticed_and_a_restart_is_no_restore(
    way, start_server, connect, tmp_path
):
    back_up, restore = WAYS_WITH_SQLITE[way]
    run_script("mkdir data backup", tmp_path)
    server = start_server(db=tmp_path / "data/db")
    api = connect(server)
    api.create()
    if "stopped" in way:
        server.stop()
    run_script(back_up, tmp_path)
    if "stopped" in way:
        server.start()
    assert api.create().revision == 2
    server.stop() if "busy" in way else server.kill()
    run_script(restore, tmp_path)
    server.start()
    after = api.BatchCreate(specs=[{}] * 3).revision
    with pytest.raises(LogReplaced):
        next(api.Watch(after_revision=2))
    server.kill()
    server.start()
    assert api.create().revision == after + 1


@pytest.fixture
def other_file_system(tmp_path):
    if not os.path.isdir("/dev/shm") or os.stat("/dev/shm").st_dev == tmp_path.stat().st_dev:
        pytest.skip("it needs /dev/shm, on another file system than the tests' folders")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield Path(folder)


@pytest.mark.slow
@pytest.mark.parametrize("outer_note", ["kept", "gone", "a link"])
def test_a_file_system_that_was_rolled_back_is_noticed(
    outer_note, start_server, connect, other_file_system, tmp_path
):
    server = start_server(db=tmp_path / "db", fork=False, TMPDIR=str(other_file_system))
    api = connect(server)
    api.create()
    server.stop()
    run_script("mkdir snapshot; cp db db.commit snapshot/", tmp_path)
    server.start()
    assert api.create().revision == 2
    server.stop()
    # Like a rollback, this keeps the file's inode and the marker's time of change.
    run_script("cp snapshot/* .", tmp_path)
    target = tmp_path / "snapshot/db.commit"
    before = target.read_bytes()
    for note in list(other_file_system.iterdir()):
        if outer_note != "kept":
            note.unlink()
        if outer_note == "a link":
            note.symlink_to(target)
    server.start()
    api.BatchCreate(specs=[{}] * 3)
    with pytest.raises(LogReplaced):
        next(api.Watch(after_revision=2))
    server.stop()
    assert target.read_bytes() == before


def test_a_restore_refuses_a_live_database_and_what_is_no_backup(server, tmp_path):
    admin.back_up(server.db, tmp_path / "monday.db")
    with pytest.raises(SetupError, match="in use by another server"):
        admin.restore(server.db, tmp_path / "monday.db")
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(SetupError, match=r"cannot read .* as a backup"):
        admin.restore(str(tmp_path / "monday.db"), tmp_path / "notes.txt")
    assert admin.list_tokens(str(tmp_path / "monday.db")) == []


@pytest.mark.slow
def test_token_and_backup_commands_work_beside_a_busy_sqlite_server(
    start_server, connect, tmp_path
):
    db = str(tmp_path / "runwatch.db")
    token = admin.create_token(db, "writer", [], [], [])
    with busy(connect(start_server(db=db), token=token)):
        for name in "abc":
            admin.create_token(db, name, [], [], [])
            admin.revoke_token(db, name)
            admin.back_up(db, tmp_path / f"{name}.db")
    assert [token.name for token in admin.list_tokens(str(tmp_path / "b.db"))][1:] == ["a", "b"]
    with closing(sqlite3.connect(tmp_path / "c.db")) as copy:
        assert copy.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert (tmp_path / "c.db").stat().st_mode & 0o077 == 0


def test_a_backup_overwrites_nothing_and_leaves_nothing_when_it_fails(server, tmp_path):
    (tmp_path / "taken.db").write_text("mine")
    with pytest.raises(SetupError, match="exists; name a new file"):
        admin.back_up(server.db, tmp_path / "taken.db")
    with pytest.raises(SetupError, match=r"cannot write .*No such file"):
        admin.back_up(server.db, tmp_path / "missing/copy.db")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.slow
def test_backup_points_users_of_postgresql_to_pg_dump(postgres_server, tmp_path):
    with pytest.raises(SetupError, match="pg_dump"):
        admin.back_up(postgres_server.db, tmp_path / "copy.db")
