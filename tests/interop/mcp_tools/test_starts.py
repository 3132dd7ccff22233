"""The tools that start work: only where allowed, and once for each idempotency key."""

import re
from decimal import Decimal

import pytest
from mcp import MCPError

from runwatch import Client
from tests.interop.mcp_tools.agents import bearer, http_process, over_http, over_stdio
from tests.support.proxy import Proxy
from tests.support.servers import eventually

pytestmark = pytest.mark.slow

CAT = {"model": "sketch", "prompt": "A cat", "image_count": 2}
DOG = CAT | {"prompt": "A dog"}
STARTS = {
    "run_tool": {"name": "resize", "input": {"a": 1, "b": 2}, "wait_seconds": 0},
    "submit_job": {"name": "train"},
    "generate_image": CAT,
    "batch_generate": {"tasks": [CAT, DOG]},
}


@pytest.fixture
def rw(guarded):
    with Client(guarded.address, token=guarded.tokens.acme) as rw:
        yield rw


@pytest.fixture
def order(rw, priced, unique):
    """The arguments of one order, on an account of its own with 100 points."""
    rw.grant(100, account=unique)
    return {"idempotency_key": unique, "account": unique}


def started(rw, order):
    account = order["account"]
    return len(list(rw.list(account=account))), 100 - rw.balance(account=account).remaining_points


@pytest.mark.parametrize(
    ("tool", "once"), list(zip(STARTS, [(1, 0), (1, 0), (1, 3), (2, 6)], strict=True))
)
def test_once_a_key_starts_one_order_whatever_follows(driver, rw, order, tool, once):
    arguments = STARTS[tool] | order
    racing = [driver.start(tool, arguments) for _ in range(4)]
    first, *others = (driver.answer_of(tool, call) for call in racing)
    assert others == [first] * 3

    changed = [(tool, arguments | {"tags": {"try": "2"}})]
    changed += [(other, STARTS[other] | order) for other in STARTS.keys() - {tool}]
    changed += [("batch_generate", order | {"tasks": tasks}) for tasks in ([CAT], [CAT, DOG, CAT])]
    for other, different in changed:
        refusal = driver.refusal(other, **different)
        named = re.match(
            r"REQUEST_ID_REUSED: this idempotency_key has already started (\w+)", refusal
        )
        assert rw.get(named[1]).account == order["account"]
    assert started(rw, order) == once
    driver.call(tool, **arguments | {"idempotency_key": f"{order['account']} 2"})
    assert started(rw, order) == (once[0] * 2, once[1] * 2)


def test_once_holds_for_another_token_and_after_a_purge(
    portal, open_gateway, guarded, driver, rw, order
):
    token = guarded.token(order["account"], "--workspace", "acme", "--allow", "submit,admin")
    ids = driver.call("batch_generate", tasks=[CAT], **order)["task_ids"]
    with over_http(portal, open_gateway.url, headers=bearer(token)) as successor:
        assert successor.call("batch_generate", tasks=[CAT], **order)["task_ids"] == ids
        for tasks in ([DOG], [CAT, DOG]):
            assert "already started" in successor.refusal("batch_generate", tasks=tasks, **order)
    for index in range(2):
        rw.reporter(ids[0]).image(index, "https://cdn.example/cat.png")
    rw.with_options(token=token).purge(ids)
    assert "has been deleted since" in driver.refusal("batch_generate", tasks=[CAT], **order)
    assert started(rw, order) == (0, 3)


def test_once_holds_when_the_answer_is_lost(portal, guarded, rw, order, tmp_path):
    with (
        Proxy(guarded.port) as proxy,
        http_process(tmp_path, proxy.address, flags=("--allow", "submit")) as process,
        over_http(portal, process.url, headers=bearer(guarded.tokens.acme)) as agent,
    ):
        assert "decide_approval" not in agent.tools
        agent.call("list_jobs")
        proxy.lose_answers_after(b"A cat")
        lost = agent.start("generate_image", CAT | order)
        eventually(lambda: started(rw, order) == (1, 3))
        lost.cancel()
        proxy.reset()
        assert agent.call("generate_image", **CAT, **order)["net_charged_points"] == 3
    assert started(rw, order) == (1, 3)


def test_run_tool_waits_for_its_worker_and_a_repeat_gets_the_result(driver, rw, order, unique):
    arguments = order | {"name": unique, "input": {" path ": " a.png\n"}, "budget_usd": "$0.10"}
    waiting = driver.start("run_tool", arguments)
    with rw.claim(names=unique, wait=30) as run:
        assert run.input == {" path ": " a.png\n"}
        assert run.operation.policy.budget_usd == Decimal("0.1")
        run.succeed({"width": 64})
    answer = driver.answer_of("run_tool", waiting)
    assert (answer["run_id"], answer["result"]) == (run.id, {"width": 64})
    assert driver.call("run_tool", **arguments, wait_seconds=0) == answer


def test_a_job_and_a_task_are_created_as_ordered(driver, rw, unique):
    limits = {"budget_usd": 0.1, "max_runtime_minutes": 1.5, "capacity_wait_minutes": 10}
    limits["stall_timeout_minutes"] = 2
    more = {
        "max_attempts": 3,
        "priority": 5,
        "locks": unique,
        "group_id": unique,
        "tags": {"a": "b"},
    }
    job = rw.get(
        driver.call("submit_job", idempotency_key=unique, name="train", **limits, **more)["id"]
    )
    assert (job.kind, job.name, job.priority, list(job.locks)) == ("job", "train", 5, [unique])
    assert (job.group_id, job.tags, job.policy.max_attempts) == (unique, {"a": "b"}, 3)
    assert job.policy.budget_usd == Decimal("0.1")
    assert (job.policy.max_runtime.seconds, job.policy.capacity_wait.seconds) == (90, 600)
    assert job.policy.stall_timeout.seconds == 120

    size = {"width": 64, "height": 32, "parameters": {"seed": 7}, "source_refs": ["ref-7"]}
    batch = driver.call(
        "batch_generate",
        idempotency_key=f"{unique}-2",
        tasks=[
            {"model": "draft", "prompt": "A cat", "mime_type": None},
            {"model": "draft", "prompt": "A dog", **size},
        ],
    )
    assert batch["group"]["counts"] == {"queued": 2}
    assert [rw.get(id).input for id in batch["task_ids"]] == [
        {"prompt": "A cat"},
        {"prompt": "A dog"},
    ]
    dog = driver.call("generation_status", taskId=batch["task_ids"][1])
    assert dog["generation"] == {"model": "draft", "imageCount": 1, "parameters": {"seed": 7}}
    assert (dog["outputContract"]["width"], dog["lineage"]["sourceRefs"]) == (64, ["ref-7"])


def test_a_refused_start_names_its_cause_costs_nothing_and_leaves_its_key_free(driver, rw, order):
    job, dear = {"name": "train"}, CAT | {"model": "oil"}
    for tool, arguments, cause in [
        ("submit_job", job | {"idempotency_key": " "}, "idempotency_key: String should have"),
        ("submit_job", job | {"budget_usd": "1,50"}, "budget_usd: '1,50' is not an amount"),
        ("submit_job", job | {"budget_usd": True}, "budget_usd: 'True' is not an amount"),
        ("submit_job", job | {"max_runtime_minutes": 0}, "max_runtime_minutes: Input should be"),
        ("submit_job", job | {"group_id": "a b"}, ": group_id is "),
        ("submit_job", job | {"tags": {"a": "x" * 300}}, ": tags['a'] is over"),
        ("submit_job", job | {"input": {"n": 2**60}}, ": input.n is an integer beyond"),
        ("generate_image", CAT | {"model": "x" * 300}, "has no price"),
        ("generate_image", CAT | {"points_per_image": 0}, ": points_per_image: Extra inputs"),
        ("generate_image", CAT | {"isolate": True}, ": image_count"),
        ("batch_generate", {"tasks": []}, "tasks: List should have at least 1"),
        ("batch_generate", {"tasks": [CAT, {"model": "flux"}]}, "tasks[1].prompt: Field required"),
        ("batch_generate", {"tasks": [CAT, CAT | {"isolate": True}]}, ": tasks[1].image_count "),
        ("batch_generate", {"tasks": [CAT, dear]}, "ask the user to add points"),
    ]:
        assert cause in driver.refusal(tool, **order | arguments)
    assert started(rw, order) == (0, 0)
    driver.call("batch_generate", tasks=[dear], **order)
    assert started(rw, order) == (1, 98)


def test_without_allow_nothing_is_started_or_decided(onlooker, rw, order):
    for tool, arguments in STARTS.items():
        with pytest.raises(MCPError, match="ask the user to run `runwatch mcp --allow submit`"):
            onlooker.call(tool, **arguments, **order)
    assert started(rw, order) == (0, 0)
    run = rw.create_run(approval_key="pay")
    with pytest.raises(MCPError, match="--allow approve"):
        onlooker.call("decide_approval", run_id=run.id, key="pay", decision="approve")
    assert rw.get(run.id).state == "awaiting_approval"


def test_allow_gives_no_token_a_permission(portal, open_gateway, guarded, rw, order):
    run = rw.create_run(approval_key="pay")
    calls = [(tool, arguments | order, "submit") for tool, arguments in STARTS.items()]
    calls += [
        ("decide_approval", {"run_id": run.id, "key": "pay", "decision": "approve"}, "approve"),
        ("cancel", {"id": run.id}, "cancel"),
    ]
    with over_http(portal, open_gateway.url, headers=bearer(guarded.tokens.reader)) as reader:
        for tool, arguments, permission in calls:
            refusal = reader.refusal(tool, **arguments)
            assert refusal.startswith(
                f"NOT_ALLOWED: this needs a token with the permission {permission}"
            )
            assert refusal.endswith("Ask the user for a token that allows this.")
    assert (started(rw, order), rw.get(run.id).state) == ((0, 0), "awaiting_approval")


def test_an_outage_tells_a_starter_to_keep_its_key(portal, closed_port):
    with over_stdio(portal, f"127.0.0.1:{closed_port}", flags=("--allow", "submit")) as agent:
        refusal = agent.refusal("submit_job", name="train", idempotency_key="k")
    assert refusal.startswith("UNREACHABLE")
    assert "with the same idempotency_key" in refusal
