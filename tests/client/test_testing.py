"""`runwatch.testing`, its pytest plugin and its page of the manual."""

import subprocess
import sys
import tempfile

import pytest

import runwatch
from runwatch.testing import TemporaryServer
from tests.support.docs import blocks
from tests.support.servers import clean_environment

pytestmark = pytest.mark.slow

MORE = """
import os, pytest, sys

assert "pytest_runwatch" in sys.modules
assert not {"grpc", "runwatch"} & sys.modules.keys()

addresses = set()

@pytest.fixture(scope="module")
def own_client(runwatch_server):
    import runwatch

    with runwatch.Client(runwatch_server.address) as own:
        yield own

def test_a_client_of_ones_own_brings_no_token(own_client):
    own_client.create_run()

def test_other_tests_keep_their_variables():
    assert os.environ["RUNWATCH_TOKEN"] == "mine"

@pytest.mark.parametrize("turn", [1, 2])
def test_each_test_has_a_new_scope_on_the_same_server(runwatch_client, runwatch_server, turn):
    import runwatch

    addresses.add(runwatch_server.address)
    assert (len(addresses), list(runwatch_client.list())) == (1, [])
    with runwatch.Client() as own:
        assert runwatch_client.get(own.create_run(id="same").id)
"""


def run_pytest(folder, variables):
    finished = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-W", "error", "-p", "runwatch"],
        cwd=folder,
        env=clean_environment(**variables, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1"),
        capture_output=True,
        text=True,
        timeout=90,
    )
    return finished.stdout + finished.stderr


def test_the_plugin_costs_nothing_until_used_and_the_manuals_tests_pass(tmp_path, closed_port):
    (tmp_path / "test_page.py").write_text("\n".join([MORE, *blocks("docs/testing.md", "python")]))
    users = {"RUNWATCH_ADDRESS": f"127.0.0.1:{closed_port}", "RUNWATCH_TLS": "1"}
    users |= {"RUNWATCH_TOKEN": "mine", "RUNWATCH_TOKEN_FILE": "missing", "RUNWATCH_TLS_CA": "none"}
    output = run_pytest(tmp_path, users)
    assert "7 passed" in output, output


AT_IMPORT = """
import asyncio, os, threading, pytest, runwatch

rw, aio = runwatch.Client(), runwatch.AsyncClient()
patient, staging = rw.with_options(retry_for=60), rw.with_options(environment="staging")
secured = runwatch.Client(token="rw_production", tls=True, retry_for=0)
explicit = runwatch.Client(os.environ["RUNWATCH_ADDRESS"])
tracked = [client.track("tracked")(lambda: 1) for client in (rw, aio)]
worker = rw.worker("served")(lambda run: 2)
made_in_a_test = []

@aio.track("tracked")
async def awaited():
    return 1

@aio.worker("awaited")
async def async_worker(run):
    async_worker.stop()
    return 3

@pytest.fixture
def serving():
    thread = threading.Thread(target=worker.serve)
    rw.create_run("served", id="served")
    thread.start()
    yield
    worker.stop()
    thread.join()

def test_before():
    rw.create_run(id="before")

@pytest.mark.parametrize("turn", [1, 2])
def test_during(serving, runwatch_client, turn):
    made_in_a_test.append(runwatch.Client())
    for client in (rw, patient, secured, made_in_a_test[0]):
        assert runwatch_client.get(client.create_run().id)
    assert runwatch_client.with_options(environment="staging").get(staging.create_run().id)
    assert [call() for call in tracked] + [asyncio.run(awaited())] == [1, 1, 1]
    assert len(list(runwatch_client.list(names="tracked"))) == 3
    asyncio.run(aio.create_run("awaited", id="awaited"))
    asyncio.run(async_worker.serve())
    assert [runwatch_client.result(id, timeout=20) for id in ("served", "awaited")] == [2, 3]
    customer = rw.with_options(token=rw.ticket("served"))
    assert [run.id for run in customer.list()] == ["served"]
    explicit.create_run(id="explicit")

def test_after():
    patient.create_run(id="after")
    tracked[0]()
"""


def test_clients_made_at_import_go_to_the_tests_server_and_back(tmp_path, server, workspace, other):
    (tmp_path / "test_app.py").write_text(AT_IMPORT)
    usual = {"RUNWATCH_ADDRESS": server.address, "RUNWATCH_WORKSPACE": workspace}
    output = run_pytest(tmp_path, usual)
    found = [run.name or run.id for run in other.list(environment="*")]
    assert found == ["tracked", "after", "explicit", "before"]
    assert "4 passed" in output, output


def test_moving_the_clock_fails_no_live_claim_and_nothing_is_left_behind(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.setenv("RUNWATCH_TOKEN_FILE", str(tmp_path / "missing"))
    with TemporaryServer() as server, server.client() as rw:
        with rw.track(id="t") as claim:
            server.advance(86_400)
            claim.spend("1")
        assert (rw.get("t").ended_at - rw.get("t").started_at).days == 1
        rw.reporter(rw.create_job(id="j").id).requeue(after=3600)
        assert rw.claim() is None
        server.advance(3600)
        assert rw.claim().exit(0).state == "succeeded"
        with pytest.raises(runwatch.InvalidField, match="forward"):
            server.advance(-1)
    assert not list(tmp_path.iterdir())
    with pytest.raises(RuntimeError, match="not running"):
        server.client()
