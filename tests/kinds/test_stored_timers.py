"""The limits of a policy end the work at their own moment, whenever the server notices."""

import time

import pytest

from runwatch.v1.event_pb2 import CAUSE_TIMER
from tests.kinds.calls import balance, between, ended, history, seconds, state
from tests.lifecycle import work as w
from tests.support.api import Api
from tests.support.clock import wait_until

ENDINGS = {
    "max_runtime": ("timed_out", "max_runtime"),
    "timeout": ("timed_out", "deadline"),
    "capacity_wait": ("failed", "no_capacity"),
    "budget_usd": ("failed", "budget_reached"),
}


def start_jobs(api, length):
    """One for each limit, named after it. A machine costs a dollar a second."""
    policies = {name: {name: seconds(length), "max_attempts": 3} for name in ENDINGS}
    policies["budget_usd"]["budget_usd"] = str(length)
    for name, policy in policies.items():
        api.create(name, job={}, policy=policy)
    for name in ("max_runtime", "budget_usd"):
        api.report(name, w.up("3600"), w.START)


def assert_ended_on_time(api, length):
    for name, ending in ENDINGS.items():
        job = ended(api, name)
        ran = name in ("max_runtime", "budget_usd")
        assert (state(job), job.failure.code, job.attempt) == (*ending, 1)
        assert between(job.started_at if ran else job.created_at, job.ended_at) == seconds(length)
        assert job.cost_usd == f"{length if ran else 0:.6f}"
        assert not job.job.HasField("exit_code")
        assert history(api, name)[-1].cause == CAUSE_TIMER


def test_each_limit_ends_a_job_with_no_call_to_prompt_it(api):
    start_jobs(api, 0.1)
    assert_ended_on_time(api, 0.1)


@pytest.mark.slow
def test_timers_survive_kill_9_and_end_the_work_as_of_a_moment_when_no_server_ran(start_server, db):
    length = 3
    server = start_server(db=db)
    with Api(server.address) as api:
        api.Grant(points="10", request_id="payment")
        order = {"image_count": 2, "points_per_image": "4"}
        api.create("task", generation=order, policy={"timeout": seconds(length)})
        api.report("task", w.image(0))
        api.create("run", run={"approval": {"key": "pay", "timeout": seconds(length)}})
        start_jobs(api, length)
        started_at = api.get("budget_usd").started_at
        server.kill()
        wait_until(started_at, length)
        restarted_at = time.time_ns()
        server.start()

        assert_ended_on_time(api, length)
        assert ended(api, "run").failure.code == "approval_expired"
        assert ended(api, "task").failure.code == "deadline"
        assert balance(api) == ("10", "4", "6")
        last = api.get("budget_usd")
        assert last.ended_at.ToNanoseconds() < restarted_at < last.updated_at.ToNanoseconds()
