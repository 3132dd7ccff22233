"""The time that work has been queued, and the time that it has run."""

from copy import deepcopy

from runwatch.shared import elapsed
from runwatch_server import lifecycle
from runwatch_server.common.times import HOUR, SECOND, Step
from tests.lifecycle import work as w
from tests.lifecycle.work import Work


def seconds(work):
    return work.op.time_queued.ToSeconds(), work.op.time_running.ToSeconds()


def test_time_back_in_the_queue_is_no_time_running():
    work = Work("job", max_attempts=2).report(w.START, w.REQUEUE).wait(8).report(w.START).wait(1)
    assert seconds(work.report(w.RETRY)) == (8, 1)
    work.wait(20).report(w.LAUNCH).wait(300).report(w.START).wait(4000).report(w.exit_with(0))
    assert seconds(work.wait(99)) == (28, 4301)


def test_a_wait_for_approval_is_in_neither_and_a_limit_ends_both_at_its_deadline():
    work = Work(timeout=100).wait(2).claim().wait(3).report(w.ask()).wait(40).approve()
    assert seconds(work.heartbeat().wait(500)) == (2, 58)


def test_a_step_of_the_clock_adds_nothing_to_the_time_running_so_far():
    work = Work("job").wait(2).report(w.LAUNCH).wait(3).report(w.START).wait(4)
    for offset in (0, HOUR, -HOUR):
        shown = lifecycle.view(work.record, work.now, Step(at=work.now - SECOND, offset=offset))
        wall = work.now - offset
        assert elapsed.queued(shown, wall) == 2 * SECOND
        assert elapsed.running(shown, wall) == 7 * SECOND
        shown = deepcopy(shown)
        shown.ClearField("time_running")
        assert elapsed.running(shown, wall) == 4 * SECOND


def test_older_work_gets_no_partial_times_and_shows_the_flags_that_it_had():
    work = Work("generation").report(w.CHECKPOINT)
    for name in ("time_queued", "time_running", "has_checkpoint"):
        work.record.operation.ClearField(name)
    work.record.operation.generation.ClearField("metered")
    shown = work.wait(5).report(w.FAIL).op
    assert (shown.HasField("time_queued"), shown.HasField("time_running")) == (False, False)
    assert (shown.has_checkpoint, shown.generation.metered) == (True, True)
    assert not Work("generation", metered=False).op.generation.metered
