"""Tokens, claim tokens and database passwords never reach a log or an error."""

import grpc
import pytest

from runwatch.shared.errors import SetupError
from runwatch_server import admin
from tests.access.calls import call, requests, served_methods
from tests.support.api import Api
from tests.support.servers import run_command


@pytest.mark.slow
def test_the_debug_log_holds_no_secret_even_one_sent_in_the_wrong_field(guarded, workspace):
    token = guarded.issue([workspace])
    with Api(guarded.address, token=token) as api, grpc.insecure_channel(guarded.address) as raw:
        claim = api.Create(spec={"id": "work"}, lease={}).claim_token
        methods = served_methods(raw)
        for id, bearer in (("work", token), (token, token), (claim, token), ("work", claim)):
            for name, fields in requests(id, claim).items():
                call(raw, methods[name], fields, f"Bearer {bearer}")
    assert '"reason": "BAD_TOKEN"' in guarded.log
    for text in (guarded.log, str(guarded.samples())):
        assert token not in text
        assert claim.rpartition("/")[2] not in text
        assert "hunter2" not in text


@pytest.mark.parametrize(
    "db",
    [
        "postgresql://runwatch:hunter2@127.0.0.1:{port}/runwatch",
        "postgresql://runwatch@127.0.0.1:{port}/runwatch?password=hunter2",
        "postgresql://runwatch:hunter2@127.0.0.1:{port}/runwatch?sslmode=always",
        "postgresql://runwatch:hunter2@127.0.0.1:{port}/runwatch?unknown=1",
        "postgresql://runwatch:a@hunter2@127.0.0.1:{port}/runwatch",
        "postgresql://runwatch:hunter2@127.0.0.1:port/runwatch",
        "postgresql://runwatch:hunter2/runwatch",
        "postgresql:/runwatch:hunter2@127.0.0.1:{port}/runwatch",
        "postgresql+asyncpg://runwatch:hunter2@127.0.0.1:{port}/runwatch",
        "jdbc:postgresql://127.0.0.1:{port}/runwatch?password=hunter2",
        "'postgresql://runwatch:hunter2@127.0.0.1:{port}/runwatch'",
        "host=127.0.0.1 port={port} password=hunter2",
    ],
)
def test_an_error_about_the_database_does_not_repeat_its_password(
    db, tmp_path, monkeypatch, closed_port
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SetupError) as refused:
        admin.create_token(db.format(port=closed_port), "name", [], [], [])
    assert "hunter2" not in str(refused.value)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_server_without_its_database_says_so_in_one_line(closed_port):
    place = f"127.0.0.1:{closed_port}"
    db = f"postgresql://runwatch:hunter2@{place}/runwatch"
    refused = run_command("serve", "--listen", "127.0.0.1:0", check=False, RUNWATCH_DB=db)
    (line,) = (refused.stdout + refused.stderr).splitlines()
    assert refused.returncode == 1
    assert f"cannot use PostgreSQL at {place}/runwatch" in line
    assert "hunter2" not in line
