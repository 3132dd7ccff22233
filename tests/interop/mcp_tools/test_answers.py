"""What each tool returns. `Agent.call` checks every answer against the tool's schema."""

from datetime import UTC, datetime, timedelta
from unittest.mock import ANY

import pytest

pytestmark = pytest.mark.slow

PAST, FUTURE = "2020-01-01T00:00:00Z", "2100-01-01T00:00:00Z"
BLOCKED = {"code": "blocked", "message": "Not allowed.", "next_action": "Reword it."}


def image(index, **fields):
    return {"image": {"index": index, "url": f"https://cdn.example/{index}.png", **fields}}


def moment(timestamp):
    return timestamp.ToDatetime(UTC)


def test_a_run_keeps_its_id_from_queued_to_succeeded(agent, acme):
    id = acme.add()
    queued = {"run_id": id, "status": "queued", "result": None, "artifacts": [], "cost": "0.000000"}
    queued |= {"cancel_requested": False, "worker_shortage": ANY, "hint": ANY}
    assert agent.call("get_run", run_id=id, wait_seconds=0) == queued

    result = {"rows": 1, "share": 0.5, "empty": None, "ok": False, "said": ["né\n\u2028😀"]}
    artifact = {"name": "out", "url": "s3://b/out"}
    acme.report(
        id, {"artifact": artifact}, {"spend": {"cost_usd": "0.4"}}, {"succeed": {"result": result}}
    )
    answer = agent.call("get_run", run_id=id)
    assert answer == {
        "run_id": id,
        "status": "succeeded",
        "result": result,
        "artifacts": [artifact | {"size_bytes": 0}],
        "cost": "0.400000",
        "cancel_requested": False,
    }
    assert type(answer["result"]["rows"]) is int


@pytest.mark.parametrize(
    ("ending", "status", "error"),
    [
        ({"fail": BLOCKED}, "failed", "Not allowed."),
        ({"fail": {"code": "disk_full"}}, "failed", "disk_full"),
        ({"cancelled": {}}, "cancelled", None),
    ],
)
def test_work_that_went_wrong_is_an_answer_not_a_tool_error(agent, acme, ending, status, error):
    answer = agent.call("get_run", run_id=acme.add(ending))
    assert (answer["status"], answer.get("error")) == (status, error)


def test_an_approval_is_shown_only_while_it_is_awaited(agent, acme):
    id = acme.add(run={"approval": {"key": "pay", "prompt": "Pay $5?", "timeout": "3600s"}})
    approval = agent.call("get_run", run_id=id)["approval"]
    assert approval == {"key": "pay", "prompt": "Pay $5?", "requested_at": ANY, "expires_at": ANY}
    asked, expires = (datetime.fromisoformat(approval[at]) for at in ("requested_at", "expires_at"))
    assert expires - asked == timedelta(hours=1)

    acme.Decide(id=id, key="pay", decision="DECISION_APPROVED")
    assert "approval" not in agent.call("get_run", run_id=id, wait_seconds=0)


def test_what_a_new_job_lacks_is_null(agent, acme):
    id = acme.add(job={})
    absent = """exit_code error started_at ended_at cost_per_hour group_id next_attempt_at
        max_runtime_minutes capacity_wait_minutes error_code next_action progress blocker
        cancel_reason late_spend_usd winding_down_until parent_id root_id tree last_heard_at
        silent_seconds stall_timeout_minutes"""
    assert agent.call("get_job", id=id) == dict.fromkeys(absent.split()) | {
        "id": id,
        "status": "queued",
        "cost_usd": "0.000000",
        "attempt": 1,
        "attempts": [],
        "tags": {},
        "queue_reason": "no_capacity",
        "queued_seconds": ANY,
        "running_seconds": 0,
        "has_checkpoint": False,
        "name": "",
        "cancel_requested": False,
        "worker_shortage": ANY,
        "hint": ANY,
    }


def test_a_finished_job_has_its_zero_exit_code_and_its_cost(agent, acme):
    machine = {"cost_per_hour": "2.5", "at": PAST}
    id = acme.add(
        {"machine_up": machine},
        {"start": {}},
        {"machine_down": {"at": "2020-01-01T00:30:00Z"}},
        {"exit": {"exit_code": 0}},
        lease={"worker": "node-4"},
        job={},
        group_id="sweep",
        tags={"team": "vision"},
        policy={"max_runtime": "90s", "stall_timeout": "120s", "capacity_wait": "600s"},
    )
    answer, stored = agent.call("get_job", id=id), acme.get(id)
    assert datetime.fromisoformat(answer.pop("started_at")) == moment(stored.started_at)
    assert datetime.fromisoformat(answer.pop("ended_at")) == moment(stored.ended_at)
    attempt = {"number": 1, "worker": "node-4", "error": None, "cost_usd": "1.250000"}
    assert answer == {
        "id": id,
        "status": "succeeded",
        "exit_code": 0,
        "error": None,
        "queued_seconds": 0,
        "running_seconds": round(stored.time_running.ToTimedelta().total_seconds(), 1),
        "has_checkpoint": False,
        "cost_per_hour": "2.500000",
        "cost_usd": "1.250000",
        "late_spend_usd": None,
        "winding_down_until": None,
        "attempt": 1,
        "attempts": [attempt | {"started_at": ANY, "ended_at": ANY}],
        "tags": {"team": "vision"},
        "group_id": "sweep",
        **dict.fromkeys(["parent_id", "root_id", "tree"]),
        **dict.fromkeys(["last_heard_at", "silent_seconds"]),
        "queue_reason": None,
        "worker_shortage": None,
        "next_attempt_at": None,
        "max_runtime_minutes": 1.5,
        "stall_timeout_minutes": 2,
        "capacity_wait_minutes": 10,
        "name": "",
        "cancel_requested": False,
        **dict.fromkeys(
            ["error_code", "next_action", "progress", "blocker", "cancel_reason", "hint"]
        ),
    }


def test_a_queue_reason_is_one_of_four_and_a_retry_has_none(agent, acme):
    for reason in ("no_capacity", "budget", "max_parallel", "volume_busy"):
        requeue = {"reason": f"QUEUE_REASON_{reason.upper()}", "next_attempt_at": FUTURE}
        answer = agent.call("get_job", id=acme.add({"requeue": requeue}, job={}))
        assert (answer["queue_reason"], answer["next_attempt_at"]) == (reason, FUTURE)

    preempted = {"fail": {"code": "preempted", "retryable": True}}
    policy = {"max_attempts": 2, "retry_delay": "3600s"}
    answer = agent.call("get_job", id=acme.add({"start": {}}, preempted, job={}, policy=policy))
    assert (answer["status"], answer["attempt"], answer["queue_reason"]) == ("queued", 2, None)
    assert answer["next_attempt_at"]
    assert [attempt["error"] for attempt in answer["attempts"]] == ["preempted"]


def test_a_job_is_found_in_the_scope_that_is_named(agent, acme):
    scope = {"workspace": "acme-labs", "environment": "staging"}
    id = acme.Create(spec={"job": {}}, scope=scope).operation.id
    assert agent.call("get_job", id=id, **scope)["id"] == id
    assert "NOT_FOUND" in agent.refusal("get_job", id=id)


def test_the_summary_gives_the_ready_image_with_the_lowest_index(agent, acme):
    acme.Grant(points="10.25", request_id=acme.add())
    id = acme.add(generation={"image_count": 3, "points_per_image": "1.5"})
    balance = float(acme.GetBalance().balance.remaining_points)
    assert agent.call("get_generation_status", task_id=id) == {
        "task_id": id,
        "status": "processing",
        "credits_remaining": balance,
        "delivery_status": "pending",
        "image_progress": {"total": 3, "ready": 0, "failed": 0, "pending": 3},
        "worker_shortage": ANY,
        "hint": ANY,
    }
    acme.report(id, image(2), image(1), {"failed_image": {"index": 0, "failure": BLOCKED}})
    assert agent.call("get_generation_status", task_id=id) == {
        "task_id": id,
        "status": "completed",
        "image_url": "https://cdn.example/1.png",
        "receipt": acme.get(id).generation.images[1].receipt,
        "generation_id": f"{id}.1",
        "credits_remaining": balance + 1.5,
        "image_expired": False,
        "delivery_status": "partial",
        "image_progress": {"total": 3, "ready": 2, "failed": 1, "pending": 0},
        "notice": "Only 2 of 3 images were delivered. Image 0 failed: Not allowed.",
        "hint": "Tell the user the notice. Call generation_status for every image.",
    }


def test_the_summary_calls_every_other_ending_failed(agent, acme):
    for ending, error in (({"fail": BLOCKED}, "Not allowed."), ({"cancelled": {}}, "cancelled")):
        answer = agent.call("get_generation_status", task_id=acme.add(ending, generation={}))
        assert answer["status"] == "failed"
        assert error in answer["error"]


def test_an_isolate_task_has_its_cutout(agent, acme):
    id = acme.add(image(0, ref="ref-7", generation_id="gen-7"), generation={"isolate": True})
    assert agent.call("get_generation_status", task_id=id)["isolatedReference"] == {
        "ref": "ref-7",
        "url": "https://cdn.example/0.png",
        "generation_id": "gen-7",
    }


def points(status, quoted, estimated, refunded):
    return {
        "status": status,
        "quotedMaxPoints": quoted,
        "estimatedMaxPoints": estimated,
        "chargedPoints": quoted,
        "refundedPoints": refunded,
        "netChargedPoints": quoted - refunded,
    }


def test_the_full_status_fills_every_property(agent, acme):
    acme.Grant(points="10", request_id=acme.add())
    png = {"mime_type": "image/png", "width": 64, "height": 32}
    times = {"expires_at": FUTURE, "link_expires_at": PAST, "retained_until": FUTURE}
    id = acme.add(
        image(2, **png, **times, revised_prompt="A red fox", points="0.5"),
        image(0),
        {"failed_image": {"index": 1, "failure": BLOCKED}},
        name="painter-2",
        generation={
            "image_count": 3,
            "points_per_image": "1.5",
            "estimated_max_points": "4",
            "parameters": {"seed": 0},
            "output_contract": png,
            "lineage": {"parent_id": "gen-1", "source_refs": ["ref-7"]},
        },
    )
    answer, stored = agent.call("generation_status", taskId=id), acme.get(id)
    assert answer.pop("timing").keys() == {
        "createdAt",
        "startedAt",
        "endedAt",
        "queuedMs",
        "runningMs",
    }
    assert answer.pop("images") == [
        {
            "index": 0,
            "url": "https://cdn.example/0.png",
            "deliveryStatus": "delivered",
            "expired": False,
        },
        {
            "index": 2,
            "url": "https://cdn.example/2.png",
            "mimeType": "image/png",
            "width": 64,
            "height": 32,
            "revisedPrompt": "A red fox",
            "deliveryStatus": "expired",
            "expired": True,
            "expiresAt": FUTURE,
            "linkExpiresAt": PAST,
            "retainedUntil": FUTURE,
        },
    ]
    assert answer == {
        "taskId": id,
        "status": "succeeded",
        "deliveryStatus": "partial",
        "cancelRequested": False,
        "notice": stored.generation.notice,
        "failedImages": [
            {
                "index": 1,
                "error": "Not allowed.",
                "failure": {"code": "blocked", "retryable": False, "nextAction": "Reword it."},
                "settlement": points("refunded", 1.5, ANY, 1.5),
            }
        ],
        "imageProgress": {"total": 3, "ready": 2, "failed": 1, "pending": 0},
        "settlement": points("partially_refunded", 4.5, 4, 2.5),
        "generation": {
            "id": f"{id}.0",
            "model": "painter-2",
            "imageCount": 3,
            "parameters": {"seed": 0},
        },
        "lineage": {"parentId": "gen-1", "sourceRefs": ["ref-7"]},
        "outputContract": {"mimeType": "image/png", "width": 64, "height": 32},
    }


def test_a_failed_task_has_its_failure_and_its_timing(agent, acme):
    id = acme.add({"start": {}}, generation={})
    stored = acme.report(id, {"fail": BLOCKED})
    answer = agent.call("generation_status", taskId=id)
    assert (answer["status"], answer["error"]) == ("failed", "Not allowed.")
    assert answer["failure"] == {"code": "blocked", "retryable": False, "nextAction": "Reword it."}
    created, started, ended = map(moment, (stored.created_at, stored.started_at, stored.ended_at))
    assert answer["timing"]["queuedMs"] == (started - created) // timedelta(milliseconds=1)
    assert answer["timing"]["runningMs"] == (ended - started) // timedelta(milliseconds=1)


def test_only_the_action_cancel_cancels_and_it_may_be_repeated(agent, acme):
    acme.Grant(points="2", request_id=acme.add())
    id = acme.add(generation={"points_per_image": "2"})
    assert agent.call("generation_status", taskId=id)["status"] == "queued"
    cancelled = agent.call("generation_status", taskId=id, action="cancel")
    assert (cancelled["status"], cancelled["cancelRequested"]) == ("cancelled", True)
    assert cancelled["settlement"] == points("refunded", 2, 2, 2)
    assert agent.call("generation_status", taskId=id, action="cancel") == cancelled

    held = agent.call(
        "generation_status", taskId=acme.add(generation={}, lease={}), action="cancel"
    )
    assert (held["status"], held["cancelRequested"]) == ("running", True)


def test_pages_give_each_image_once(agent, acme):
    failed = {"failed_image": {"index": 1, "failure": BLOCKED}}
    id = acme.add(image(3), image(0), failed, generation={"image_count": 4})
    pages = [agent.call("wait_images", taskId=id, limit=2)]
    pages.append(agent.call("wait_images", taskId=id, cursor=pages[-1]["nextCursor"]))
    acme.report(id, image(2))
    pages.append(agent.call("wait_images", taskId=id, cursor=pages[-1]["nextCursor"]))

    def indexes(name):
        return [[image["index"] for image in page[name]] for page in pages]

    assert (indexes("images"), indexes("failedImages")) == ([[0, 3], [], [2]], [[], [1], []])
    assert [page["complete"] for page in pages] == [False, False, True]
    whole = agent.call("generation_status", taskId=id)
    assert pages[-1] == {
        **{name: whole[name] for name in ("taskId", "status", "imageProgress", "settlement")},
        "images": [whole["images"][1]],
        "failedImages": [],
        "nextCursor": None,
        "complete": True,
    }


def test_the_largest_and_the_deepest_result_come_whole(agent, acme):
    deepest = 1
    for _ in range(24):
        deepest = {"in": deepest}
    for result in ("r" * (2**20 - 8), deepest):
        id = acme.add({"succeed": {"result": result}})
        assert agent.call("get_run", run_id=id)["result"] == result
