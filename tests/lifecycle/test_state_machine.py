"""Final, Fenced, Live and Conserved, after any sequence of commands, pauses and outages."""

import pytest

from runwatch.shared.errors import AlreadyDone, ClaimLost, ClaimRequired
from runwatch.v1.worker_service_pb2 import ReportResponse
from tests.lifecycle.lives import Lives, explore


def test_the_guarantees_hold_after_a_few_sequences(tmp_path):
    assert explore(Lives, tmp_path, 6)[ReportResponse], "no report was accepted"


@pytest.mark.slow
def test_the_guarantees_hold_after_sequences_that_reach_every_timer_and_ending(tmp_path):
    seen = explore(Lives, tmp_path, 120)
    timers = {"deadline", "max_runtime", "no_capacity", "budget_reached", "approval_expired"}
    endings = {
        (kind, f"STATE_{state}")
        for kind in ("run", "job", "generation")
        for state in ("SUCCEEDED", "FAILED", "CANCELLED", "TIMED_OUT")
    }
    refusals = {ClaimLost, ClaimRequired, AlreadyDone}
    late = {("winding down", name) for name in ("spend", "checkpoint", "artifact", "release")}
    late |= {("lost claim", False), ("lost claim", True), "wound_down", ("retry", "stalled")}
    assert {*timers, "worker_lost", "grace", *endings, *refusals, *late} <= set(+seen)
