"""A server that cannot have its port or its file says why, and exits."""

import socket
import sqlite3
import threading
from contextlib import closing

import pytest

from runwatch.shared.errors import SetupError
from runwatch_server import admin
from runwatch_server.transport import listener
from tests.support.api import Api
from tests.support.servers import run_command


def refusal(*flags):
    result = run_command("serve", *flags, check=False)
    (line,) = (result.stdout + result.stderr).splitlines()
    assert result.returncode == 1
    return line


@pytest.mark.slow
def test_a_second_server_does_not_share_the_port(server, tmp_path):
    line = refusal("--listen", f"localhost:{server.port}", "--db", tmp_path / "second.db")
    assert line == f"runwatch: cannot listen on {server.address}: Address already in use"
    assert not list(tmp_path.iterdir())


def test_a_server_does_not_offer_to_share_its_port(server):
    with pytest.raises(OSError, match="in use"):
        socket.create_server(("127.0.0.1", server.port), reuse_port=True)


@pytest.mark.slow
def test_a_second_server_does_not_share_the_file_under_any_name(server, tmp_path, workspace):
    (tmp_path / "link.db").symlink_to(server.db)
    line = refusal("--listen", "127.0.0.1:0", "--db", f"sqlite:///{tmp_path}/link.db")
    assert f"{server.db} is in use by another server" in line
    with Api(server.address, workspace) as api:
        assert api.create().id


@pytest.mark.parametrize("text", ["50051", ":50051", "127.0.0.1", "127.0.0.1:65536", "[::1]:x"])
def test_an_address_must_have_a_host_and_a_port(text):
    with pytest.raises(SetupError, match="write HOST:PORT"):
        listener.resolve(text, "--listen")


def test_a_file_that_is_no_database_is_refused_and_left_as_it_is(tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("Not a database.\n" * 100)
    for db, cause in [
        (notes, "file is not a database"),
        (tmp_path, "unable to open"),
        (tmp_path / "missing/runwatch.db", "No such file or directory"),
        (":memory:", "must name a file"),
    ]:
        with pytest.raises(SetupError, match=cause):
            admin.create_token(str(db), "name", [], [], [])
    assert notes.read_text() == "Not a database.\n" * 100


def test_a_new_file_that_another_process_is_just_opening_is_waited_for(tmp_path):
    db = str(tmp_path / "runwatch.db")
    with closing(sqlite3.connect(db, check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        release = threading.Timer(0.2, other.rollback)
        release.start()
        try:
            admin.create_token(db, "name", [], [], [])
        finally:
            release.join()
    assert [token.name for token in admin.list_tokens(db)] == ["name"]
