"""Rotating a token under running work."""

import threading
import uuid
from types import SimpleNamespace

import pytest

import runwatch
from tests.client.piped import Piped, runwatch_command
from tests.support.servers import (
    Server,
    clean_environment,
    eventually,
    run_command,
    serving,
)


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    with serving(Server(folder / "runwatch.db", folder)) as server:
        server.successor = server.token("successor", "--workspace", "*")
        yield server


@pytest.fixture
def old(guarded, tmp_path):
    """A token in a file, and a function that revokes it and waits for the server to notice."""
    name, file = uuid.uuid4().hex, tmp_path / "token"
    token = guarded.token(name, "--workspace", "*")
    file.write_text(f"{token}\n", "utf-8-sig", newline="\r\n")

    def revoke():
        with runwatch.Client(guarded.address, token=token) as rw:
            watch = rw.watch(timeout=30, on_synced=lambda: run_command(*command))
            with pytest.raises(runwatch.BadToken):
                list(watch)

    command = ("token", "revoke", name, "--db", guarded.db)
    return SimpleNamespace(token=token, file=file, revoke=revoke)


@pytest.fixture
def boss(guarded, workspace):
    with runwatch.Client(guarded.address, token=guarded.successor, workspace=workspace) as client:
        yield client


@pytest.mark.slow
def test_calls_and_waits_go_on_under_the_new_token(guarded, old, connect, boss, meanwhile):
    waiter, caller, stale = (connect(guarded.address, token_file=old.file) for _ in range(3))
    events = waiter.watch(ids=caller.create_run(id="r").id, until_done=True)
    next(events)
    old.file.write_text(guarded.successor)
    old.revoke()
    assert caller.cancel("r").cancel_detail.actor == "successor"
    assert [event.cause for event in events] == ["cancel"]
    old.file.unlink()
    with pytest.raises(runwatch.BadToken):
        stale.get("r")


@pytest.mark.slow
def test_claims_and_workers_outlast_a_file_that_is_rewritten_late(guarded, old, boss, workspace):
    with runwatch.Client(guarded.address, token_file=old.file, workspace=workspace) as rw:
        worker = rw.worker("later")(lambda run: "done")
        thread = threading.Thread(target=worker.serve)
        thread.start()
        try:
            with rw.track(id="t", lease=4) as claim:
                old.revoke()
                eventually(lambda: rw._caller.credentials._refused_at < float("inf"))
                old.file.write_text(guarded.successor)
                heard = boss.get("t").holder.last_heard_at
                eventually(lambda: boss.get("t").holder.last_heard_at > heard)
                boss.cancel("t")
                eventually(lambda: claim.operation.cancel_requested)
            assert boss.result(boss.create_run("later").id, timeout=30) == "done"
        finally:
            worker.stop()
            thread.join()
    assert boss.get("t").state == "succeeded"


@pytest.mark.slow
def test_exec_goes_on_with_a_token_file_and_otherwise_names_the_cause(
    guarded, old, boss, workspace
):
    variables = {"RUNWATCH_ADDRESS": guarded.address, "RUNWATCH_WORKSPACE": workspace}
    command = ["--", "sh", "-c", "echo ready; read line"]
    eager = "from runwatch._worker import session; session._LONGEST_SILENCE = 0.1"
    program = runwatch_command(eager)
    rotating = Piped(
        [*program, "exec", "--id", "kept", *command],
        clean_environment(**variables, RUNWATCH_TOKEN_FILE=str(old.file)),
    )
    fixed = Piped(
        [*program, "exec", "--token", old.token, *command], clean_environment(**variables)
    )
    with rotating, fixed:
        for process in (rotating, fixed):
            assert process.stdout.readline() == "ready\n", process.stderr.read()
        old.file.write_text(guarded.successor)
        old.revoke()
        assert fixed.wait(30) == 143
        (line,) = fixed.stderr.read().splitlines()
        assert "revoked" in line
        assert "--token-file" in line
        assert rotating.communicate("\n") == ("", "")
    assert (rotating.returncode, boss.get("kept").state) == (0, "succeeded")


@pytest.mark.slow
def test_without_a_file_a_claim_stops_with_the_cause(guarded, old, workspace, caplog):
    with runwatch.Client(guarded.address, token=old.token, workspace=workspace) as rw:
        rw.create_run()
        claim = rw.claim(lease=2)
        old.revoke()
        assert claim.wait_until_stopped(30)
    with pytest.raises(runwatch.Stopped, match=r"refused to renew it: .*token"):
        claim.raise_if_stopped()
    assert "cannot be renewed" in caplog.text


def test_an_argument_wins_over_the_variables_and_the_file_over_the_token(tmp_path, monkeypatch):
    for name in ("variable", "argument"):
        (tmp_path / name).write_text(f"{name}-file")
    monkeypatch.setenv("RUNWATCH_TOKEN", "variable")
    monkeypatch.setenv("RUNWATCH_TOKEN_FILE", f" {tmp_path / 'variable'}\r\n")
    rw = runwatch.Client("unused:1")
    clients = [
        rw,
        rw.with_options(workspace="w"),
        rw.with_options(token=""),
        rw.with_options(token_file=tmp_path / "argument"),
        runwatch.Client("unused:1", token="argument"),
    ]
    tokens = [client._caller.credentials.token for client in clients]
    assert tokens == ["variable-file", "variable-file", "", "argument-file", "argument"]


@pytest.mark.parametrize(
    ("saved", "options", "cause"),
    [
        (None, {}, "No such file"),
        (b"\n", {}, "one token"),
        (b"secret\nsecret\n", {}, "one token"),
        (b"s" * 5000, {}, "one token"),
        ("secret".encode("utf-16"), {}, "save it as UTF-8"),
        (b"secret", {"token": "secret"}, "keep one"),
    ],
    ids=["missing", "empty", "two", "huge", "UTF-16", "both"],
)
def test_a_bad_file_is_refused_at_once(tmp_path_factory, saved, options, cause):
    file = tmp_path_factory.mktemp("file") / "token"
    if saved is not None:
        file.write_bytes(saved)
    with pytest.raises(runwatch.InvalidField, match=cause) as refusal:
        runwatch.Client("unused:1", token_file=file, **options)
    assert (refusal.value.field, "secret" in str(refusal.value)) == ("token_file", False)
