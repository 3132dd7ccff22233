"""What an agent learns about work that waits or goes wrong, and what it is told to do."""

from unittest.mock import ANY

import pytest

from tests.interop.mcp_tools.test_answers import BLOCKED, PAST, image
from tests.support.servers import eventually

pytestmark = pytest.mark.slow

ASKS = {"approval": {"key": "pay", "prompt": "Pay $5?"}}


def test_a_run_shows_its_progress_and_a_pending_cancel(onlooker, acme):
    id = acme.add({"progress": {"current": 3, "total": 10, "message": "resizing"}}, lease={})
    cancelled = onlooker.call("cancel", id=id, reason="wrong file")["operation"]
    assert (cancelled["status"], cancelled["cancel_requested"]) == ("running", True)
    run = onlooker.call("get_run", run_id=id, wait_seconds=0)
    assert run["progress"] == {"current": 3, "total": 10, "message": "resizing"}
    assert (run["cancel_requested"], run["cancel_reason"]) == (True, "wrong file")
    assert run["hint"].startswith("It has been asked to stop")


def test_a_failure_has_its_code_and_a_hint_that_suits_the_tools(onlooker, driver, acme):
    id = acme.add({"fail": BLOCKED})
    run = onlooker.call("get_run", run_id=id)
    assert (run["error_code"], run["retryable"], run["next_action"]) == (
        "blocked",
        False,
        "Reword it.",
    )
    assert "get_job_logs" in run["hint"]
    assert "run_tool with a new idempotency_key" in driver.call("get_run", run_id=id)["hint"]


def test_a_wait_goes_through_an_approval_and_brings_the_comment(onlooker, driver, guarded, acme):
    id = acme.add(run=ASKS)
    assert "stop_at_approval false" in onlooker.call("get_run", run_id=id)["hint"]
    assert "decide_approval" in driver.call("get_run", run_id=id)["hint"]
    eventually(lambda: guarded.metric("runwatch_watchers") == 0)
    waiting = onlooker.start("get_run", {"run_id": id, "stop_at_approval": False})
    eventually(lambda: guarded.metric("runwatch_watchers") == 1)
    answer = {"decision": "Reject", "comment": "Too dear.", "on_behalf_of": "finance"}
    driver.call("decide_approval", run_id=id, key="pay", **answer)
    run = onlooker.answer_of("get_run", waiting)
    assert (run["status"], run["error_code"]) == ("failed", "approval_rejected")
    assert run["last_decision"] == answer | {
        "key": "pay",
        "decision": "rejected",
        "decided_by": "acme",
        "decided_at": ANY,
    }
    [decided, asked] = onlooker.call("get_job_events", id=id)["events"]
    assert (decided["decision"], decided["reason"]) == ("rejected", "Too dear.")
    assert (asked["cause"], asked["approval_key"]) == ("create", "pay")


def test_a_decision_may_be_repeated_and_not_changed_or_misplaced(driver, acme):
    id = acme.add(run=ASKS)
    assert "it awaits" in driver.refusal("decide_approval", run_id=id, key="x", decision="approve")
    for repeated in (False, True):
        run = driver.call("decide_approval", run_id=id, key="pay", decision="approve")
        assert ("recorded nothing" in run.get("hint", "")) == repeated
        assert (run["status"], run["last_decision"]["decision"]) == ("queued", "approved")
    refusal = driver.refusal("decide_approval", run_id=id, key="pay", decision="reject")
    assert refusal.startswith("WRONG_STATE")
    assert "calling again will not help" in refusal


def test_the_summary_notices_an_expired_link(onlooker, acme):
    id = acme.add(image(0, link_expires_at=PAST), generation={})
    task = onlooker.call("get_generation_status", task_id=id)
    assert (task["status"], task["delivery_status"], task["image_expired"]) == (
        "completed",
        "expired",
        True,
    )
    assert task["notice"] == "The link has expired for image 0."
    fresh = onlooker.call("get_generation_status", task_id=acme.add(image(0), generation={}))
    assert not fresh.keys() & {"notice", "hint"}


def test_an_only_image_says_why_it_failed_and_what_to_do(onlooker, acme):
    failure = {"code": "content_filter", "message": "The prompt was refused."}
    id = acme.add(
        {"failed_image": {"index": 0, "failure": failure}},
        generation={"output_contract": {"mime_type": "image/png"}},
    )
    task = onlooker.call("get_generation_status", task_id=id)
    assert task["error"] == "No image could be made. Image 0 failed: The prompt was refused."
    assert task["error_code"] == "content_filter"
    full = onlooker.call("generation_status", taskId=id)
    assert full["failedImages"][0]["failure"]["nextAction"].startswith("Tell the user.")
    assert full["outputContract"] == {"mimeType": "image/png"}


@pytest.mark.parametrize("lease", [None, {}])
def test_a_job_that_exited_has_started(onlooker, acme, lease):
    job = onlooker.call("get_job", id=acme.add({"exit": {"exit_code": 3}}, job={}, lease=lease))
    assert (job["exit_code"], job["error_code"]) == (3, "exit_code")
    assert job["started_at"] is not None
    never = onlooker.call("get_job", id=acme.add({"cancelled": {}}, job={}, lease=lease))
    assert (never["started_at"], never["queue_reason"]) == (None, None)


def test_a_retry_that_is_due_waits_for_a_machine(onlooker, acme):
    preempted = {"fail": {"code": "preempted", "retryable": True}}
    id = acme.add(preempted, job={}, policy={"max_attempts": 2, "retry_delay": "0.001s"})
    eventually(lambda: onlooker.call("get_job", id=id)["queue_reason"] == "no_capacity")
    retried = onlooker.call("get_job_events", id=id)["events"]
    assert (retried[-2]["attempt"], retried[-2]["error_code"]) == (2, "preempted")


def test_a_blocked_job_says_what_blocks_it(onlooker, acme, unique):
    holder = acme.add(job={}, locks=[unique], lease={})
    locked = onlooker.call("get_job", id=acme.add(job={}, locks=[unique]))
    assert locked["blocker"] == {"lock": unique, "holder_id": holder}

    acme.SetGroup(group_id=unique, limits={"max_parallel": 0, "budget_usd": "5"})
    paused = onlooker.call("get_job", id=acme.add(job={}, group_id=unique))
    assert paused["blocker"] == {"active": 0, "max_parallel": 0}
    group = onlooker.call("get_job_group", group_id=unique)
    assert (group["max_parallel"], group["budget_usd"]) == (0, "5.000000")
    assert paused["hint"] == group["hint"]
    assert "paused; ask the user" in group["hint"]


def test_a_job_and_its_group_are_awaited(onlooker, acme, unique):
    id, heard = acme.add(job={}, group_id=unique), ([], [])
    job = onlooker.start("get_job", {"id": id, "wait_seconds": 60}, heard[0].append)
    group = onlooker.start(
        "get_job_group", {"group_id": unique, "wait_seconds": 60}, heard[1].append
    )
    eventually(lambda: all(heard))
    acme.report(id, {"spend": {"cost_usd": "1.5"}}, {"exit": {"exit_code": 1}})
    assert onlooker.answer_of("get_job", job)["exit_code"] == 1
    assert onlooker.answer_of("get_job_group", group) == {
        "group_id": unique,
        "done": True,
        "total": 1,
        "counts": {"failed": 1},
        "active": 0,
        "superseded": 0,
        "closed": False,
        "cost_usd": "1.500000",
        "net_charged_points": 0,
        "hint": ANY,
    }
    again = acme.Rerun(id=id).operation.id
    assert (
        onlooker.call("get_job", id=id)["hint"]
        == f"It has been rerun as {again}. Call get_job for that."
    )


def test_cancel_takes_one_id_or_one_group_and_leaves_finished_work(onlooker, acme, unique):
    done, queued = acme.add({"succeed": {}}, group_id=unique), acme.add(job={}, group_id=unique)
    for neither_or_both in ({}, {"id": queued, "group_id": unique}):
        assert "either id or group_id" in onlooker.refusal("cancel", **neither_or_both)
    late = onlooker.call("cancel", id=done)
    assert (late["operation"]["status"], late["changed"]) == ("succeeded", False)
    ended = onlooker.call("list_jobs", group_id=unique, order="Ended")["jobs"]
    assert [job["id"] for job in ended] == [done]
    assert not acme.get(queued).done
    group = onlooker.call("cancel", group_id=unique, reason="wrong data")["group"]
    assert group["counts"] == {"cancelled": 1, "succeeded": 1}
    assert onlooker.call("get_job", id=queued)["cancel_reason"] == "wrong data"
    assert onlooker.call("get_job_events", id=queued)["events"][0]["reason"] == "wrong data"


def test_work_that_winds_down_has_its_whole_cost_and_others_say_why_they_wait(
    onlooker, acme, unique
):
    policy = {"budget_usd": "1", "cancel_grace": {"seconds": 600}}
    spec = {"id": unique, "job": {}, "locks": [unique], "group_id": f"g{unique}", "policy": policy}
    token = acme.Create(spec=spec, lease={}).claim_token
    for usd in ("1", "2"):
        acme.report(unique, {"spend": {"add_usd": usd}}, claim_token=token)
    job = onlooker.call("get_job", id=unique)
    for shown in (job, *onlooker.call("list_jobs", group_id=f"g{unique}")["jobs"]):
        assert (shown["cost_usd"], shown["late_spend_usd"]) == ("3.000000", "2.000000")
        assert shown["winding_down_until"] > shown["ended_at"]
    assert job["hint"].startswith("Its worker is still winding down")

    both = acme.add(job={}, locks=[unique, f"y{unique}"])
    acme.Claim(filter={"ids": [both]}, lease={})
    small, rerun = acme.add(job={}, locks=[f"y{unique}"]), acme.Rerun(id=unique).operation.id
    waiting = [onlooker.call("get_job", id=id) for id in (both, small, rerun)]
    assert [(job["queue_reason"], job["blocker"]) for job in waiting] == [
        ("volume_busy", {"lock": unique, "holder_id": unique, "winding_down": True}),
        ("volume_busy", {"lock": f"y{unique}", "holder_id": both, "kept": True}),
        ("winding_down", {"holder_id": unique, "winding_down": True}),
    ]

    acme.report(unique, {"release": {}}, claim_token=token)
    events = onlooker.call("get_job_events", id=unique)["events"]
    assert [event.get("note") for event in events[:4]] == [
        "Its worker has stopped, and released it.",
        None,
        "Spend was reported after the ending.",
        None,
    ]
    acme.SetGroup(group_id=f"g{unique}", limits={"max_parallel": 2, "paused": True})
    group = onlooker.call("get_job_group", group_id=f"g{unique}")
    assert (group["paused"], group["max_parallel"], group["cost_usd"]) == (True, 2, "3.000000")
    assert "resume" in group["hint"]
    for id in (both, small, rerun):
        acme.Cancel(id=id)
