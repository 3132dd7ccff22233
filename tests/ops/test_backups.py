"""Backups of a busy database, and real restores, by the commands of docs/deployment.md."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from runwatch import Client, LogReplaced
from runwatch._errors import SetupError
from runwatch_server import admin
from tests.ops.manual import example
from tests.replicas.faults import read_log, synced_watch
from tests.support.servers import eventually
from tests.support.shell import run_script

COMMANDS = {"sqlite": ("db backup", "cp monday"), "postgres": ("pg_dump", "pg_restore")}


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
    with busy(api, pause=0.03) as answered:
        before = max(answered)
        run_script(back_up, tmp_path, *programs, RUNWATCH_DB=db)
    lost, old = api.create("lost"), api.List()
    with Client(server.address) as rw, ThreadPoolExecutor() as pool:
        waiter = pool.submit(rw.wait, "work", timeout=90)
        eventually(lambda: server.metric("runwatch_watchers"))
        server.kill()
        printed = run_script(restore, tmp_path, *programs, RUNWATCH_DB=db)
        server.start()

        log, operations = read_log(api), api.list()
        assert before <= len(log) < lost.revision
        assert [event.revision for event in log] == list(range(1, len(log) + 1))
        assert [event.operation for event in log] == operations[::-1]
        assert old.log_id != api.List().log_id in printed
        with api.Watch(after_revision=1, log_id=old.log_id) as stream, pytest.raises(LogReplaced):
            next(stream)
        api.Cancel(id="work")
        assert waiter.result().state == "cancelled"

    # As after a failover, where the servers keep running.
    with synced_watch(api) as stream:
        admin.mark_restored(db)
        with pytest.raises(LogReplaced):
            list(stream)
    assert "Traceback" not in server.log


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
