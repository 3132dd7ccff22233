"""A report or a heartbeat that commits before the timer's command wins."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from runwatch.shared.errors import AlreadyDone
from runwatch.v1.event_pb2 import CAUSE_CLAIM, CAUSE_CREATE, CAUSE_REPORT, CAUSE_TIMER
from tests.kinds.calls import between, ended, history, seconds, state
from tests.lifecycle import work as w
from tests.support.api import Api
from tests.support.clock import wait_for_timers, wait_until
from tests.support.servers import eventually

pytestmark = pytest.mark.slow

LEASE = seconds(2)


def start_job(api, id, **policy):
    return api.Create(spec={"id": id, "job": {}, "policy": policy}, lease={"duration": LEASE})


def test_a_transaction_that_began_in_time_wins_over_the_timer_that_waits_behind_it(
    gated, workspace
):
    """The stored row is overdue for as long as the worker's commit is held back."""
    with Api(gated.address, workspace) as api, ThreadPoolExecutor() as pool:

        def commit_late(job, call, **fields):
            with gated.holding("worker") as arrival:
                answer = pool.submit(call, **fields)
                arrival()
                wait_until(job.operation.holder.expires_at, 0.1)
                eventually(lambda: gated.metric("runwatch_queue_depth"))
            return answer.result()

        # Unlike a lease, max_runtime gets no extension if the pause should pass for an outage.
        job = start_job(api, "finished", max_runtime=LEASE)
        exit = {"id": "finished", "updates": [w.exit_with(0)], "claim_token": job.claim_token}
        answer = commit_late(job, api.Report, **exit)

        job = start_job(api, "alive")
        wait_until(job.operation.holder.last_heard_at, 0.2)
        assert not commit_late(job, api.Heartbeat, claim_tokens=[job.claim_token]).lost_tokens
        lost = ended(api, "alive")
        assert between(job.operation.holder.expires_at, lost.ended_at) >= seconds(0.2)

        assert state(answer.operation) == "succeeded"
        assert api.get("finished") == answer.operation
        causes = [event.cause for event in history(api, "finished")]
        assert causes == [CAUSE_CREATE, CAUSE_CLAIM, CAUSE_REPORT]


def test_of_exits_around_the_end_of_the_lease_each_answered_one_stands(api):
    offsets = [-LEASE.seconds, *(step / 500 for step in range(-12, 12)), 0.5]

    def race(number):
        id = f"j{number}"
        job = start_job(api, id)
        expiry = job.operation.holder.expires_at
        wait_until(expiry, offsets[number])
        try:
            api.report(id, w.exit_with(0), claim_token=job.claim_token)
        except AlreadyDone:
            return "failed", CAUSE_TIMER
        return "succeeded", CAUSE_REPORT

    with ThreadPoolExecutor(len(offsets)) as pool:
        outcomes = list(pool.map(race, range(len(offsets))))
    wait_for_timers(api, 0.5)
    for number, expected in enumerate(outcomes):
        id = f"j{number}"
        endings = [event for event in history(api, id) if event.operation.done]
        assert [(state(event.operation), event.cause) for event in endings] == [expected]
        assert api.get(id) == endings[0].operation
    assert {ending for ending, _ in outcomes} == {"succeeded", "failed"}
