"""Waits happen in the server, show that they are alive, and can be cancelled."""

import pytest

from tests.interop.mcp_tools.agents import over_stdio
from tests.interop.work import Work
from tests.support.servers import eventually

pytestmark = pytest.mark.slow

WAITS = [
    pytest.param("get_run", "run_id", "wait_seconds", {"run": {}}, id="get_run"),
    pytest.param("wait_images", "taskId", "waitSeconds", {"generation": {}}, id="wait_images"),
]


def until_waiting(server, count):
    eventually(lambda: server.metric("runwatch_watchers") == count)


def calls(server, method):
    return server.metric("runwatch_calls_total", method=method)


@pytest.fixture(autouse=True)
def _no_earlier_waits(guarded):
    until_waiting(guarded, 0)


def test_a_run_is_awaited_with_progress_and_without_polling(agent, guarded, acme):
    id, notifications = acme.add(), []
    gets, watches = calls(guarded, "Get"), calls(guarded, "Watch")
    waiting = agent.start("get_run", {"run_id": id}, notifications.append)
    assert eventually(lambda: notifications)[0] == (0, 50, "queued")
    acme.report(id, {"progress": {"current": 3, "total": 10, "message": "resizing"}})
    eventually(lambda: notifications[-1][2] == "running, 3/10, resizing")

    acme.report(id, {"succeed": {"result": 42}})
    assert agent.answer_of("get_run", waiting)["result"] == 42
    waited = [seconds for seconds, _, _ in notifications]
    assert waited == sorted(set(waited))
    eventually(lambda: calls(guarded, "Watch") == watches + 1)
    assert calls(guarded, "Get") == gets + 1


def test_a_wait_ends_when_the_run_asks_for_approval(agent, guarded, acme):
    id = acme.add()
    waiting = agent.start("get_run", {"run_id": id})
    until_waiting(guarded, 1)
    acme.report(id, {"request_approval": {"key": "pay", "prompt": "Pay $5?"}})
    assert agent.answer_of("get_run", waiting)["approval"]["key"] == "pay"
    until_waiting(guarded, 0)


def test_the_next_image_is_awaited_in_one_call(agent, guarded, acme):
    id, notifications = acme.add(generation={"image_count": 2}), []
    before = calls(guarded, "WaitImages")
    waiting = agent.start("wait_images", {"taskId": id}, notifications.append)
    assert eventually(lambda: notifications)[0] == (0, 50, "queued, 0/2 images ready")
    until_waiting(guarded, 1)
    acme.report(id, {"image": {"index": 1}})
    page = agent.answer_of("wait_images", waiting)
    assert ([image["index"] for image in page["images"]], page["complete"]) == ([1], False)
    assert calls(guarded, "WaitImages") == before + 1


@pytest.mark.parametrize(("tool", "id", "wait", "spec"), WAITS)
def test_a_wait_that_runs_out_gives_the_current_state(agent, acme, tool, id, wait, spec):
    assert agent.call(tool, **{id: acme.add(**spec), wait: 1})["status"] == "queued"


@pytest.mark.parametrize(("tool", "id", "wait", "spec"), WAITS)
def test_cancelling_a_request_ends_its_wait_and_nothing_else(
    agent, guarded, acme, tool, id, wait, spec
):
    arguments = {id: acme.add(**spec), wait: 120}
    cancelled, kept = agent.start(tool, arguments), agent.start(tool, arguments)
    until_waiting(guarded, 2)
    cancelled.cancel()
    until_waiting(guarded, 1)
    assert not acme.get(arguments[id]).cancel_requested

    acme.report(arguments[id], {"fail": {"code": "disk_full"}})
    assert agent.answer_of(tool, kept)["status"] == "failed"


def test_a_wait_outlasts_a_restart_and_an_outage_is_not_called_a_failure(portal, start_server):
    server = start_server()
    with (
        Work(server.address, "studio") as work,
        over_stdio(portal, server.address, RUNWATCH_WORKSPACE="studio") as agent,
    ):
        id = work.add()
        waiting = agent.start("get_run", {"run_id": id, "wait_seconds": 120})
        until_waiting(server, 1)
        server.kill()
        refusal = agent.refusal("get_run", run_id=id)
        assert refusal.startswith("UNREACHABLE")
        assert "do not start it again" in refusal

        server.start()
        work.report(id, {"succeed": {}})
        assert agent.answer_of("get_run", waiting)["status"] == "succeeded"
