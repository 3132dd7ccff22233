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


def test_the_plugin_costs_nothing_until_used_and_the_manuals_tests_pass(tmp_path, closed_port):
    (tmp_path / "test_page.py").write_text("\n".join([MORE, *blocks("docs/testing.md", "python")]))
    users = {"RUNWATCH_ADDRESS": f"127.0.0.1:{closed_port}", "RUNWATCH_TLS": "1"}
    users |= {"RUNWATCH_TOKEN": "mine", "RUNWATCH_TOKEN_FILE": "missing", "RUNWATCH_TLS_CA": "none"}
    finished = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-W", "error", "-p", "runwatch"],
        cwd=tmp_path,
        env=clean_environment(**users, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1"),
        capture_output=True,
        text=True,
        timeout=90,
    )
    assert "7 passed" in finished.stdout, finished.stdout + finished.stderr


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
