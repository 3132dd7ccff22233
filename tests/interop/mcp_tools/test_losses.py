"""What an agent is told of work that was deleted, and of text that a restore has lost."""

import pytest

from runwatch import Client
from tests.interop.mcp_tools.agents import http_process, over_http
from tests.support.servers import Server, run_command, serving

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A server that these tests may purge and restore."""
    folder = tmp_path_factory.mktemp("losses")
    with serving(Server(folder / "runwatch.db", folder)) as server:
        yield server


@pytest.fixture(scope="module")
def agent(portal, server, tmp_path_factory):
    with (
        http_process(tmp_path_factory.mktemp("gateway"), server.address) as gateway,
        over_http(portal, gateway.url) as agent,
    ):
        yield agent


def test_a_group_shows_its_deleted_members_and_when_it_was_changed(agent, server):
    with Client(server.address) as rw:
        rw.set_group("g", size=1)
        rw.reporter(rw.create_run(id="gone", group="g").id).fail("oom")
        rw.purge("gone")
    group = agent.call("get_job_group", group_id="g")
    assert (group["done"], group["deleted"], "changed_at" in group) == (True, {"failed": 1}, True)
    assert "have been deleted" in group["hint"]
    assert "list_jobs" not in group["hint"]


def test_a_cursor_into_lost_text_is_refused_and_one_into_new_text_goes_on(agent, server, tmp_path):
    with Client(server.address) as rw:
        run = rw.reporter(rw.create_run(id="r").id)
        run.log("kept")
        run.flush()
        run_command("db", "backup", tmp_path / "backup.db", "--db", server.db)
        # An answer ends within each of these texts.
        run.write("é" * 15_000)
        run.flush()
        cursors = [
            agent.call("get_job_logs", id="r", from_start=from_start)["next_cursor"]
            for from_start in (True, False)
        ]
        server.kill()
        run_command("db", "restore", tmp_path / "backup.db", "--db", server.db)
        server.start()
        for text in ("", "ü" * 15_000):
            run.write(text)
            run.flush()
            for cursor in cursors:
                refusal = agent.refusal("get_job_logs", id="r", cursor=cursor)
                assert refusal.startswith("LOG_REPLACED: ")
                assert refusal.endswith("Call again without the cursor.")
        run.succeed()
        pages = agent.pages("get_job_logs", id="r", from_start=True)
    assert "".join(page["text"] for page in pages) == "kept\n" + "ü" * 15_000
