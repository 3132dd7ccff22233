"""An agent starts work under a parent, reads the tree's totals, and cancels all of it."""

import pytest

from runwatch import Client, Policy

pytestmark = pytest.mark.slow


@pytest.fixture
def rw(guarded):
    with Client(guarded.address, token=guarded.tokens.acme) as rw:
        yield rw


def test_a_tree_is_started_read_and_cancelled(driver, rw, unique):
    top = rw.create_run(unique).id
    order = {"model": "draft", "prompt": "A cat"}
    job = driver.call("submit_job", idempotency_key=f"{unique}-1", name="train", parent_id=top)
    batch = driver.call(
        "batch_generate", idempotency_key=unique, tasks=[order], parent_id=job["id"]
    )
    rw.reporter(job["id"]).spend("1.5")
    rw.reporter(top).succeed()

    run = driver.call("get_run", run_id=top)
    assert (run["cost"], run["tree"]["cost_usd"]) == ("0.000000", "1.500000")
    assert "Work below it is unfinished" in run["hint"]
    assert driver.call("get_job", id=job["id"])["tree"]["total"] == 2
    task = driver.call("get_generation_status", task_id=batch["task_ids"][0])
    assert (task["parent_id"], task["root_id"]) == (job["id"], top)
    assert [row["id"] for row in driver.call("list_jobs", parent_id=top)["jobs"]] == [job["id"]]
    assert len(driver.call("list_jobs", root_id=top)["jobs"]) == 3
    assert len(driver.call("list_jobs", root_id=top, roots_only=True)["jobs"]) == 1
    [row] = driver.call("get_usage", by=["root_name"], root_id=top)["rows"]
    assert (row["keys"], row["cost_usd"]) == ({"root_name": unique}, "1.500000")
    assert driver.call("cancel", id=top)["unfinished_below"] == 2

    for parent, reason in ((top, "WRONG_STATE"), ("missing", "NOT_FOUND")):
        said = driver.refusal("run_tool", idempotency_key=f"{unique}-2", name="a", parent_id=parent)
        assert said.startswith(f"{reason}: parent_id"), said


def test_budgets_above_are_explained(driver, rw, unique):
    rw.set_group(unique, budget_usd=1)
    member = rw.create_run(group=unique)
    waiting = rw.create_job(parent=member)
    rw.reporter(member.id).succeed()
    rw.reporter(member.id).spend(1)
    job = driver.call("get_job", id=waiting.id)
    assert job["blocker"] == {"budget_usd": "1.000000", "group_id": unique}
    assert "work above it" in job["hint"]

    top = rw.create_run(policy=Policy(budget_usd=1))
    cheap = rw.create_job(parent=top)
    rw.reporter(top.id).spend(1)
    job = driver.call("get_job", id=cheap.id)
    assert (job["error_code"], job["cost_usd"]) == ("budget_reached", "0.000000")
    assert "covers all the work below" in job["hint"]
