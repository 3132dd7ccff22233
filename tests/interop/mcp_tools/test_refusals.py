"""A refusal is a tool error that names the cause and the next step."""

import pytest
from mcp import MCPError

pytestmark = pytest.mark.slow

READERS = [
    ("get_run", "run_id", "run", {}),
    ("get_job", "id", "job", {}),
    ("get_generation_status", "task_id", "generation", {}),
    ("generation_status", "taskId", "generation", {"action": "cancel"}),
    ("wait_images", "taskId", "generation", {}),
]


@pytest.mark.parametrize(("tool", "id", "kind", "more"), READERS)
def test_another_kind_is_not_found_before_any_wait_or_cancel(agent, acme, tool, id, kind, more):
    siblings = {"run": "get_run", "job": "get_job", "generation": "generation_status"}
    for other in siblings.keys() - {kind}:
        made = acme.add(**{other: {}})
        refusal = agent.refusal(tool, **{id: made}, **more)
        assert refusal.startswith(f"NOT_FOUND: there is no {kind} {made}")
        assert siblings[other] in refusal
        assert not acme.get(made).cancel_requested


@pytest.mark.parametrize(("tool", "id", "kind", "more"), READERS)
def test_a_bad_id_is_refused_under_the_tools_own_name_for_it(agent, tool, id, kind, more):
    assert "not found, so check the id" in agent.refusal(tool, **{id: "nothing"})
    assert agent.refusal(tool, **{id: "a b"}).startswith(f"INVALID_FIELD: {id} is ")
    assert agent.refusal(tool, **{id: "x" * 129}).startswith(f"LIMIT_EXCEEDED: {id} is over")
    assert agent.refusal(tool, **{id: " "}).startswith(f"INVALID_FIELD: {id} is required")
    assert f"{id}: Field required" in agent.refusal(tool)


def test_a_bad_argument_is_named_and_changes_nothing(agent, acme):
    task = acme.add(generation={})
    for tool, arguments, cause in [
        ("get_run", {"run_id": "a", "wait_seconds": 121}, "wait_seconds: Input should be less"),
        ("get_run", {"run_id": "a", "wait_seconds": -1}, "wait_seconds: Input should be greater"),
        ("get_run", {"run_id": "a", "wait_seconds": "soon"}, "wait_seconds: Input should be a"),
        ("get_run", {"run_id": "a", "waitSeconds": 0}, "takes run_id, wait_seconds"),
        ("get_run", {"run_id": ["a"]}, "run_id: Input should be a valid string"),
        ("get_job", {"id": "a", "workspace": "*"}, ": workspace may be *"),
        ("generation_status", {"taskId": task, "action": "retry"}, "'get' or 'cancel'"),
        ("wait_images", {"taskId": task, "limit": 2**40}, "limit: Input should be less"),
        ("wait_images", {"taskId": task, "cursor": "page-2"}, ": cursor is damaged"),
    ]:
        refusal = agent.refusal(tool, **arguments)
        assert cause in refusal
        assert refusal.endswith("Correct the arguments and call again.")
    assert not acme.get(task).done


def test_an_empty_value_widens_no_call(driver, acme, unique):
    run = acme.add(group_id=unique)
    order = {"idempotency_key": unique, "model": "draft", "prompt": "p"}
    filters = ("account", "group_id", "name", "workspace", "environment")
    for tool, arguments, fields in [
        ("list_jobs", {}, filters),
        ("get_usage", {}, (*filters, "kind", "start")),
        ("get_job_logs", {"id": run}, ("stream",)),
        ("cancel", {"group_id": unique}, ("id", "workspace", "environment")),
        ("generate_image", order, ("account",)),
    ]:
        for field in fields:
            refusal = driver.refusal(tool, **arguments, **{field: ""})
            assert refusal.startswith(f"INVALID_FIELD: {field}: it is empty")
            assert "default" not in driver.tools[tool].input_schema["properties"][field]
    assert not acme.get(run).done
    assert "group_id" not in driver.call("generate_image", **order, group_id="", account=None)


def test_arguments_as_agents_type_them_mean_the_same(agent, acme):
    run, task = acme.add(), acme.add(generation={})
    for zero in ("0", 0.0):
        assert agent.call("get_run", run_id=f" {run}\r\n", wait_seconds=zero)["run_id"] == run
    page = agent.call("wait_images", taskId=task, waitSeconds=0, cursor=None, limit=None)
    assert page == agent.call("wait_images", taskId=task, waitSeconds=0)
    assert agent.call("generation_status", taskId=task, action=" Cancel")["status"] == "cancelled"


def test_a_scope_outside_the_token_is_not_allowed(agent):
    refusal = agent.refusal("get_job", id="a", workspace="globex")
    assert refusal.startswith("NOT_ALLOWED: this token may not use the workspace globex")
    assert "Ask the user" in refusal


def test_an_unknown_tool_is_a_protocol_error_that_lists_the_tools(agent):
    with pytest.raises(MCPError, match="use one of get_run, get_job"):
        agent.call("start_run")
