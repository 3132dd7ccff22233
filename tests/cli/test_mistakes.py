"""A mistake gets one line that says what to do, and changes nothing."""

import shlex
import socket
from pathlib import Path

import pytest

from tests.support.servers import eventually
from tests.support.shell import run_script

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("typed", "code", "advice"),
    [
        ("gte x", 2, "gte"),
        ("get", 2, "runwatch get --help"),
        ("get nope", 3, "no operation nope"),
        ("list --state done", 2, "succeeded, failed"),
        ("list --group ''", 2, "--group"),
        ("list --name ''", 2, "--name is empty"),
        ("list --state ''", 2, "--state"),
        ("purge --group g --name '' -y", 2, "--name is empty"),
        ("purge --group g --workspace ' ' -y", 2, "--workspace"),
        ("list --token-file ''", 2, "--token-file"),
        ("exec --environment '' -- true", 2, "--environment"),
        ("approve x --key ''", 2, "--key"),
        ("wait --group g --workspace '*'", 2, "one workspace"),
        ("list --token stray", 3, "this server has no tokens"),
        ("wait", 2, "ids or --group"),
        ("watch ''", 2, "empty"),
        ("cancel", 2, "--group"),
        ("create --max-runtime 0", 2, "--max-runtime must"),
        ("create --input {n:1}", 2, "not JSON"),
        ("""create --input '[{"lr": 1, "lr": 2}]'""", 2, "the key 'lr' more than once"),
        ("create --input 12345678901234567891", 2, "send a string"),
        ("create run '\x1b[2J'", 2, "\\x1b"),
        ("create run \udcff", 2, "name"),
        ("create job --images 2", 2, "create generation"),
        ("credits grant -5", 2, "must not be negative"),
        ("credits grant -0.50", 2, "must not be negative"),
        ("create --budget -5", 2, "not negative"),
        ("list --token-file nowhere", 2, "--token-file names"),
        ("credits 100", 2, "credits grant POINTS"),
        ("credits grant 0.0000001", 2, "6 after it"),
        ("credits refund", 2, "credits refund ID [POINTS]"),
        ("credits refund t ''", 2, "not an amount"),
        ("credits refund t --account a", 2, "does not take --account"),
        ("credits debit 1 --account ''", 2, "empty"),
        ("cost --by team", 2, "--by is 'team'; use day"),
        ("cost --time-zone Mars", 2, "--time-zone is 'Mars'"),
        ("cost --start now --end 2020-01-01", 2, "--end is before"),
        ("cost --json --csv", 2, "not both"),
        ("cost adjust x 1 --raeson typo", 2, "--raeson"),
        ("group g --clear limit", 2, "max-parallel, budget"),
        ("cancel x --close", 2, "--group"),
        ("rerun --group nope", 3, "nope"),
        ("purge --state failed --yes", 2, "--root or --account"),
        ("exec --cost-per-hour 2,40 -- true", 2, "1250.50"),
    ],
)
def test_a_mistake_gets_one_line(cli, rw, typed, code, advice):
    assert advice in cli.refused(*shlex.split(typed), code=code)
    assert not list(rw.list())


def test_an_empty_scope_does_not_stand_for_the_default_one(cli, rw):
    rw.cancel(rw.create_run(group="g").id)
    typed = ("purge", "--environment", "", "--group", "g", "-y")
    assert "--environment" in cli.refused(*typed, code=2, RUNWATCH_ENVIRONMENT="staging")
    assert cli("list", "--json", RUNWATCH_ENVIRONMENT="").stdout


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="it needs Linux's /dev/full")
def test_output_that_cannot_be_written_is_not_taken_for_failed_work(cli, rw, tmp_path):
    rw.reporter(rw.create_run(id="r").id).succeed()
    told = run_script("runwatch wait r 2>&1 >/dev/full || echo $?", tmp_path, **cli.variables)
    assert told.splitlines() == ["runwatch: [Errno 28] No space left on device", "3"]


def test_an_unreachable_server_is_named_and_exec_starts_nothing(cli):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        codes = {"get x": 3, "wait x": 3, "watch": 3, "exec echo ran": 125}
        started = {typed: cli.start("--address", address, *typed.split()) for typed in codes}
        for typed, process in started.items():
            stdout, stderr = process.communicate(timeout=25)
            assert (process.returncode, stdout, stderr.count("\n")) == (codes[typed], "", 1)
            assert f"{address}: nothing listens there" in stderr


def test_tls_and_token_flags_work_and_their_lack_is_explained(
    cli, server, start_server, program, tmp_path
):
    run_script(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test "
        "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem",
        tmp_path,
        program("openssl"),
    )
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    secure = start_server("--tls-cert", cert, "--tls-key", key, "--tls-client-ca", cert)
    token = secure.token("finance", "--workspace", "*")
    cli.variables["RUNWATCH_ADDRESS"] = secure.address
    mistaken = {
        "may need --tls": cli.start("list"),
        "name its CA with --tls-ca": cli.start("list", "--tls"),
        "does not speak TLS": cli.start("list", "--tls", "--address", server.address),
    }
    tls = ("--tls-ca", cert, "--tls-cert", cert, "--tls-key", key)
    # A running server takes a moment to notice its first token.
    eventually(lambda: cli.start("list", *tls).wait(30))
    assert "--token" in cli.refused("list", *tls, code=3)
    cli("create", "--id", "r", *tls, RUNWATCH_TOKEN=token)
    told = cli("get", "r", *tls, "--token", token, RUNWATCH_TOKEN="stale").stdout
    assert "queued" in told
    assert token not in told
    for advice, process in mistaken.items():
        (line,) = process.communicate(timeout=25)[1].splitlines()
        assert advice in line
