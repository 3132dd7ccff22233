"""`runwatch mcp --account alice`, beside the work of bob."""

import json

import pytest

from runwatch import Client
from tests.interop.mcp_tools.agents import bearer, http_process, over_http
from tests.support.servers import eventually

pytestmark = pytest.mark.slow

ID_ARGUMENTS = {"id", "run_id", "task_id", "taskId", "group_id", "parent_id", "root_id"}
REQUIRED = {
    "idempotency_key": "k",
    "name": "n",
    "model": "m",
    "prompt": "p",
    "tasks": [{"model": "m", "prompt": "p"}],
    "key": "pay",
    "decision": "reject",
    "by": "cost",
}


@pytest.fixture
def alice(connect):
    return connect("--account", " alice ")


def outcome(agent, tool, argument, id):
    schema = agent.tools[tool].input_schema
    arguments = {name: REQUIRED.get(name) for name in schema.get("required", ())} | {argument: id}
    if tool == "generation_status":
        arguments["action"] = "cancel"
    return agent.start(tool, arguments).result(30).content[0].text.replace(id, "ID")


def assert_unseen(agent, rw, prefix):
    """No tool can tell the id of bob's work, of its group or of unowned work from an unused one."""
    group = f"{prefix}-group"
    labels = {"account": "bob", "group": group}
    top = rw.create_run(approval_key="pay", **labels)
    rw.set_price(prefix, points_per_image=0)
    work = [top, rw.create_job(**labels), rw.create_generation(prefix, **labels), rw.create_job()]
    # A child of the agent's own account would show if a filter by bob's id were passed on.
    rw.create_job(parent=work[1], account="alice")
    tried = 0
    for tool, listing in agent.tools.items():
        arguments = listing.input_schema["properties"].keys()
        assert not arguments & {"account", "priority", "locks"}
        is_start = "idempotency_key" in arguments
        for argument in arguments & ID_ARGUMENTS - ({"group_id"} if is_start else set()):
            unused = outcome(agent, tool, argument, "unused")
            for id in (group, *(one.id for one in work)):
                assert outcome(agent, tool, argument, id) == unused, (tool, argument)
            tried += 1
    assert tried == 19
    assert not any(rw.get(one.id).done for one in work)


def test_no_tool_finds_another_accounts_id(alice, shop):
    assert_unseen(alice, shop, "a")


def test_nor_does_one_over_http(portal, guarded, unique, tmp_path):
    token = guarded.token(unique, "--workspace", unique)
    flags = ("--account", "alice", "--allow", "submit,approve")
    with (
        Client(guarded.address, token=token) as rw,
        http_process(tmp_path, guarded.address, flags=flags) as process,
        over_http(portal, process.url, headers=bearer(token)) as alice,
    ):
        assert_unseen(alice, rw, unique)
        job = alice.call("submit_job", idempotency_key="k", name="n")
        assert rw.get(job["id"]).account == "alice"


def test_lists_usage_and_credits_are_the_accounts_own(alice, connect, shop, workspace):
    shop.set_price("flux", points_per_image=2)
    for account, points in (("alice", 10), ("bob", 500)):
        shop.grant(points, account=account)
    shop.create_run(account="bob")
    for _ in range(2):
        shop.create_generation("flux", account="bob")
    assert alice.call("list_jobs")["hint"] == "No work of any kind matches."
    task = alice.call("generate_image", idempotency_key="k", model="flux", prompt="p", group_id="g")
    assert [row["id"] for row in alice.call("list_jobs", kind="all")["jobs"]] == [task["id"]]
    assert alice.call("get_generation_status", task_id=task["id"])["credits_remaining"] == 8
    [row] = alice.call("get_usage", by="account,group")["rows"]
    assert (row["keys"], row["net_charged_points"]) == ({"account": "alice", "group": "g"}, 2)

    cursor = connect().call("list_jobs", kind="all", account="bob", limit=1)["next_cursor"]
    assert "cursor" in alice.refusal("list_jobs", kind="all", cursor=cursor)
    for name in ("account", "workspace", "environment"):
        refusal = alice.refusal("list_jobs", **{name: "*"})
        assert f"{name}: Extra inputs" in refusal
        assert refusal.count(name) == 1
    own, far = shop.create_job(account="alice"), shop.with_options(environment="far")
    assert alice.call("get_job", id=own.id, workspace=workspace)["id"] == own.id
    assert "leave it out" in alice.refusal("get_job", id=own.id, environment="far")
    namesake = far.create_job(account="alice")
    assert "NOT_FOUND" in alice.refusal("get_job", id=namesake.id, environment="far")


def test_new_work_cannot_lift_the_accounts_limit_or_block_others(alice, shop):
    parent = shop.create_run(account="alice")
    child = shop.create_job(parent=parent)
    shop.set_price("m", points_per_image=0)
    starts = ("run_tool", "submit_job", "generate_image", "batch_generate")
    for tool, argument in [*((tool, "parent_id") for tool in starts), ("submit_job", "locks")]:
        refusal = outcome(alice, tool, argument, parent.id)
        assert refusal.startswith(f"INVALID_FIELD: {argument}: Extra inputs")
    assert len(list(shop.list())) == 2
    assert [row["id"] for row in alice.call("list_jobs", parent_id=parent.id)["jobs"]] == [child.id]


def test_a_groups_name_is_the_accounts_own(alice, connect, shop):
    shop.set_group("g", size=2, paused=True)
    bobs = shop.create_job(account="bob", group="g")
    order = {"idempotency_key": "k", "name": "n", "group_id": "g"}
    job = alice.call("submit_job", **order)
    assert (job["group_id"], job["queue_reason"]) == ("g", "no_capacity")
    assert alice.call("submit_job", **order) == job
    assert shop.group("g").total == 1

    # Not even the stored id leads another account's agent into the group.
    stored = shop.get(job["id"]).group_id
    connect("--account", "bob").call("submit_job", **order | {"group_id": stored})
    shop.set_group(stored, max_parallel=3)
    group = alice.call("get_job_group", group_id="g")
    assert (group["group_id"], group["total"], group["max_parallel"]) == ("g", 1, 3)
    assert [row["group_id"] for row in alice.call("list_jobs", group_id="g")["jobs"]] == ["g"]
    assert alice.call("cancel", group_id="g")["group"]["counts"] == {"cancelled": 1}
    assert not shop.get(bobs.id).done
    long = order | {"idempotency_key": "2", "group_id": "g" * 101}
    assert "group_id is over 100" in alice.refusal("submit_job", **long)


def test_of_a_shared_group_only_the_accounts_part_is_counted_awaited_and_cancelled(alice, shop):
    own, order = shop.create_job(account="alice", group="g"), {"name": "n", "group_id": "g"}
    joined = alice.call("submit_job", idempotency_key="k", **order)
    assert shop.get(joined["id"]).group_id == "g"
    bobs = shop.create_job(account="bob", group="g")
    shop.set_group("g", max_parallel=2, budget_usd=50)
    for id, usd in ((own.id, 1), (shop.create_job(parent=own).id, 2), (bobs.id, 4)):
        shop.reporter(id).start()
        shop.reporter(id).spend(usd)
    assert "takes no work" in alice.refusal("submit_job", idempotency_key="2", **order)
    assert alice.call("submit_job", idempotency_key="k", **order)["id"] == joined["id"]
    waiting = alice.call("get_job", id=joined["id"])
    assert (waiting["queue_reason"], waiting["blocker"]) == ("max_parallel", None)
    group = alice.call("get_job_group", group_id="g", wait_seconds=1)
    assert (group["counts"], group["active"]) == ({"queued": 1, "running": 1}, 1)
    assert (group["cost_usd"], "budget_usd" in group) == ("3.000000", False)

    assert alice.call("cancel", group_id="g")["group"]["total"] == 2
    notes = []
    wait = alice.start("get_job_group", {"group_id": "g", "wait_seconds": 120}, notes.append)
    eventually(lambda: notes)
    shop.reporter(own.id).cancelled()
    assert alice.answer_of("get_job_group", wait)["counts"] == {"cancelled": 2}
    assert not shop.get(bobs.id).cancel_requested


def test_nothing_stops_another_accounts_work_below(alice, shop):
    labels = {"account": "alice", "group": "g"}
    shop.set_price("flux", points_per_image=0)
    run = shop.create_run(approval_key="pay", **labels)
    task = shop.create_generation("flux", parent=run)
    bobs = shop.create_job(parent=task, account="bob")
    shop.reporter(bobs.id).spend(5)
    for tool, arguments in [
        ("cancel", {"id": run.id}),
        ("cancel", {"group_id": "g"}),
        ("generation_status", {"taskId": task.id, "action": "cancel"}),
        ("decide_approval", {"run_id": run.id, "key": "pay", "decision": "reject"}),
    ]:
        assert alice.refusal(tool, **arguments).startswith("WRONG_STATE: that would also stop")
    assert not any(one.cancel_requested or one.done for one in shop.list())
    assert "tree" not in alice.call("get_run", run_id=run.id)
    assert alice.call("get_job_group", group_id="g")["cost_usd"] == "0.000000"
    assert len(alice.call("list_jobs", root_id=run.id)["jobs"]) == 2
    assert alice.call("get_generation_status", task_id=task.id)["parent_id"] == run.id

    shop.reporter(bobs.id).exit(0)
    assert "tree" not in alice.call("cancel", id=run.id)["operation"]
    assert shop.get(task.id).state == "cancelled"


def test_answers_name_nothing_of_another_account(alice, shop):
    top = shop.create_run("bob-plan", id="bob-top", account="bob", group="bob-group")
    shop.create_job("bob-task", id="bob-holder", account="bob", locks="gpu")
    shop.claim(names="bob-task", worker="bob-worker")
    child = shop.create_job("n", parent=top, account="alice", locks="gpu")
    served = shop.create_job("served", account="alice")
    shop.claim(names="served", worker="bob-worker")
    unserved = alice.call("submit_job", idempotency_key="k", name="other")
    assert unserved["worker_shortage"] == "no worker has asked for it"
    answers = [unserved, blocked := alice.call("get_job", id=child.id)]
    assert blocked["blocker"] == {"lock": "gpu"}
    assert "root_name" in alice.refusal("get_usage", by=" Root_Name")

    notes = []
    wait = alice.start("get_job", {"id": child.id, "wait_seconds": 120}, notes.append)
    eventually(lambda: notes)
    shop.cancel(top.id, reason="bob's secret")
    answers.append(cancelled := alice.answer_of("get_job", wait))
    assert cancelled["cancel_reason"] == "the work above it has ended"
    for id in (child.id, served.id):
        answers += [alice.call(tool, id=id) for tool in ("get_job", "get_job_events", "cancel")]
    answers.append(alice.call("list_jobs"))
    assert "bob" not in json.dumps(answers)
