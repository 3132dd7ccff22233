"""Accounts' keys, prices and limits, as the tools meet them."""

import hashlib

import pytest

from runwatch import Policy, Spec

pytestmark = pytest.mark.slow

KEY = {"idempotency_key": "lookup-1"}
CAT = {"model": "flux", "prompt": "A cat", "image_count": 2}
# Release 908d6a0 made the id from the key alone.
RELEASED_ID = f"mcp_{hashlib.sha256(b'lookup-1').hexdigest()[:24]}"


def test_a_key_belongs_to_its_account(connect, shop):
    agent, parent = connect(), shop.create_run(account="carol")
    owners = [{}, {"account": "alice"}, {"account": "bob"}, {"parent_id": parent.id}]
    first, again = (
        [agent.call("submit_job", name="n", **KEY, **owner)["id"] for owner in owners]
        for _ in range(2)
    )
    assert first == again
    assert [shop.get(id).account for id in first] == ["", "alice", "bob", "carol"]
    assert connect("--account", "bob").call("submit_job", name="n", **KEY)["id"] == first[2]


def test_a_key_that_a_release_stored_finds_its_work_for_its_own_account_only(connect, shop):
    spec = Spec.job("n", id=RELEASED_ID, account="alice", group="g", policy=Policy(max_attempts=1))
    shop.create_batch([spec])
    order = KEY | {"name": "n", "group_id": "g"}
    agent, alice, bob = connect(), connect("--account", "alice"), connect("--account", "bob")
    assert agent.call("submit_job", **order, account="alice")["id"] == RELEASED_ID
    assert alice.call("submit_job", **order)["id"] == RELEASED_ID
    assert RELEASED_ID in alice.refusal("submit_job", **order, max_attempts=7)
    others = [one.call("submit_job", **order)["id"] for one in (agent, bob)]
    assert [shop.get(id).account for id in others] == ["", "bob"]


@pytest.mark.parametrize("stated", [["0"], ["1.50", "3"]])
def test_tasks_that_a_release_ordered_at_a_stated_price_are_found(connect, shop, stated):
    shop.grant(100, account="alice")
    tool, order, labels = "generate_image", CAT, {}
    if len(stated) > 1:
        tool, order = "batch_generate", {"tasks": [CAT, CAT]}
        labels = {"group": f"{RELEASED_ID}-batch", "tags": {"mcp_batch_size": "2"}}
    labels |= {"account": "alice", "input": {"prompt": "A cat"}, "image_count": 2}
    specs = [
        Spec.generation("flux", id=RELEASED_ID + suffix, points_per_image=price, **labels)
        for suffix, price in zip(("", "-1"), stated, strict=False)
    ]
    ids = shop.create_batch(specs)
    remaining, alice = shop.balance(account="alice").remaining_points, connect("--account", "alice")
    for _ in ("with no price", "with another price"):
        answer = alice.call(tool, **KEY, **order)
        assert answer.get("task_ids", [answer.get("id")]) == list(ids)
        shop.set_price("flux", points_per_image="7")
    assert shop.balance(account="alice").remaining_points == remaining


def test_an_order_pays_the_listed_price_and_its_key_outlasts_that(connect, shop):
    agent, order = connect(), CAT | KEY | {"account": "alice"}
    shop.grant(100, account="alice")
    assert agent.refusal("generate_image", **order).endswith("the user to run `runwatch price`.")
    assert "No model has a price" in agent.call("list_prices")["hint"]
    shop.set_price("flux", points_per_image="2.5")
    assert agent.call("list_prices")["prices"] == [{"model": "flux", "points_per_image": 2.5}]
    tasks = [CAT, CAT | {"model": "sd"}]
    refusal = agent.refusal("batch_generate", tasks=tasks, **KEY, account="alice")
    assert "'sd' has no price" in refusal
    assert refusal.endswith("Choose a model that has one: 'flux' (2.5 points an image).")

    task = agent.call("generate_image", **order)
    assert task["net_charged_points"] == 5
    for change in ({"points_per_image": "9"}, {"clear": "points_per_image"}):
        shop.set_price("flux", **change)
        assert agent.call("generate_image", **order) == task
    assert "other arguments" in agent.refusal("generate_image", **order | {"model": "sd"})
    assert shop.balance(account="alice").remaining_points == 95


def test_a_model_needs_a_price_only_where_points_are_metered(connect, shop):
    agent, parent = connect(), shop.create_run(account="alice")
    assert "has no price" in agent.refusal("generate_image", **CAT, **KEY, parent_id=parent.id)
    task = agent.call("generate_image", **CAT, **KEY)
    assert task["net_charged_points"] == 0
    shop.grant(1)
    assert "has no price" in agent.refusal("generate_image", **CAT, idempotency_key="2")
    for number in range(101):
        shop.set_price(f"model-{number:03}", points_per_image=number)
    assert [len(page["prices"]) for page in agent.pages("list_prices")] == [100, 1]
    assert "list_prices has more" in agent.refusal("generate_image", **CAT, idempotency_key="2")
    assert agent.call("generate_image", **CAT, **KEY) == task


@pytest.mark.parametrize("tool", ["run_tool", "submit_job"])
def test_no_run_or_job_starts_under_the_name_of_a_priced_model(connect, shop, tool):
    agent, narrow = connect(), connect("--account", "alice", "--tools", "jobs,runs")
    order = KEY | {"name": " flux "} | ({"wait_seconds": 0} if tool == "run_tool" else {})
    first = agent.call(tool, **order)
    shop.set_price("flux", points_per_image=9)
    assert agent.call(tool, **order) == first
    cause = "INVALID_FIELD: 'flux' is an image model that has a price, so nothing was started."
    new = order | {"idempotency_key": "2"}
    assert agent.refusal(tool, **new) == f"{cause} Order its images with generate_image."
    advice = "This connection cannot order images, so tell the user."
    assert narrow.refusal(tool, **order) == f"{cause} {advice}"
    assert len(list(shop.list())) == 1
    agent.call(tool, **new | {"name": "resize"})
    assert len(list(shop.list())) == 2


def test_a_lack_of_points_names_the_count(connect, shop):
    alice = connect("--account", "alice")
    shop.set_price("flux", points_per_image=2)
    shop.grant(5, account="alice")
    for tool, order, cause in [
        ("generate_image", CAT | {"image_count": 3}, "image_count makes a quote of 6 "),
        ("batch_generate", {"tasks": [CAT, CAT]}, "tasks[1].image_count makes a quote of 8 "),
    ]:
        assert alice.refusal(tool, **KEY, **order).startswith(f"INSUFFICIENT_CREDITS: {cause}")


def test_a_key_says_that_its_work_was_deleted_whatever_the_prices_are_now(connect, shop):
    alice = connect("--account", "alice")
    shop.set_price("flux", points_per_image=2)
    shop.grant(100, account="alice")
    orders = {"generate_image": CAT, "batch_generate": {"tasks": [CAT, CAT]}}
    orders["submit_job"] = {"name": "sd"}
    for tool, order in orders.items():
        alice.call(tool, idempotency_key=tool, **order)
    shop.purge([shop.cancel(one.id).id for one in shop.list()])
    shop.set_price("sd", points_per_image=1)
    for change in ({"points_per_image": 3}, {"clear": "points_per_image"}):
        shop.set_price("flux", **change)
        for tool, order in orders.items():
            refusal = alice.refusal(tool, idempotency_key=tool, **order)
            assert refusal.startswith("NOT_FOUND: this idempotency_key has already started")
            assert "has been deleted since" in refusal
    assert (list(shop.list()), shop.balance(account="alice").remaining_points) == ([], 100)


@pytest.mark.parametrize("confined", [False, True])
def test_a_batch_and_its_group_say_that_the_account_holds_them_back(connect, shop, confined):
    agent = connect("--account", "alice") if confined else connect()
    order = KEY | {"tasks": [CAT, CAT]} | ({} if confined else {"account": "alice"})
    shop.set_price("flux", points_per_image=0)
    shop.set_account("alice", max_parallel=0)
    group = agent.call("batch_generate", **order)["group"]
    assert group["hint"].endswith("its account's limit is 0; ask the user to raise it.")
    assert agent.call("get_job_group", group_id=group["group_id"]) == group
    shop.set_account("alice", max_parallel=1)
    assert agent.call("batch_generate", **order)["group"]["hint"].startswith("Call get_job_group")
    shop.claim()
    hint = agent.call("batch_generate", **order)["group"]["hint"]
    assert hint.startswith("A member waits for its account's limit")


def test_work_says_whose_limit_it_waits_for(connect, shop):
    agent = connect()
    shop.set_account("alice", max_parallel=1)
    shop.set_group("g", max_parallel=1)
    shop.reporter(shop.create_job(account="alice", group="g").id).start()
    member = agent.call("submit_job", name="n", group_id="g", **KEY)
    assert ("its group's limit" in member["hint"], "account_limit" in member) == (True, False)

    job = agent.call("submit_job", name="n", account="alice", **KEY)
    run, task = shop.create_run(account="alice"), shop.create_generation(account="alice")
    for answer in (
        job,
        agent.call("get_run", run_id=run.id, wait_seconds=0),
        agent.call("get_generation_status", task_id=task.id),
    ):
        assert (answer["account_limit"], "its account's limit" in answer["hint"]) == (1, True)
    assert agent.call("list_jobs", limit=1)["jobs"][0]["account_limit"] == 1
    shop.set_account("alice", max_parallel=0)
    paused = agent.call("get_job", id=job["id"])
    assert paused["blocker"] == {"active": 1, "max_parallel": 0, "account": "alice"}
    assert paused["hint"].startswith("Its account's limit is 0")


def test_an_empty_list_says_which_other_kinds_match(connect, shop):
    agent = connect()
    shop.create_run("a")
    shop.create_generation("a")
    shop.create_generation("b")
    for arguments, hint in [
        ({}, "No jobs match, but runs and image tasks do. Call again with the kind all."),
        ({"name": "b", "kind": "run"}, "No runs match, but image tasks do."),
        ({"status": "failed"}, "No work of any kind matches."),
    ]:
        assert agent.call("list_jobs", **arguments)["hint"].startswith(hint)
