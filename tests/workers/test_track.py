"""`track` publishes the status of existing code."""

import asyncio
import urllib.error

import pytest

import runwatch
from tests.workers.flavours import done, soon, within


async def test_a_block_succeeds_with_its_result_and_its_last_progress(rw, boss):
    async with within(rw.track("resize", id="t", input={"size": 1}, tags={"a": "b"})) as op:
        assert (op.input, boss.get("t").state) == ({"size": 1}, "running")
        for step in range(1, 11):
            op.progress(step, 10, "thumbnails")
        op.result = {"url": "u"}
    ended = boss.get("t")
    assert (ended.state, ended.result, ended.progress.current) == ("succeeded", {"url": "u"}, 10)


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (ValueError("no such size"), "value_error"),
        (urllib.error.URLError("\udcff" * 9000), "url_error"),
        (type("Ошибка", (Exception,), {})("x"), "exception"),
        (SystemExit(3), "system_exit"),
    ],
    ids=["plain", "huge", "foreign", "exit"],
)
async def test_an_exception_fails_the_work_and_is_raised_again(rw, boss, error, code):
    with pytest.raises(type(error)) as raised:
        async with within(rw.track(id="t")):
            raise error
    failure = boss.get("t").failure
    assert raised.value is error
    assert (failure.code, failure.retryable) == (code, False)
    assert str(error)[:12] in failure.message


@pytest.mark.parametrize(
    ("error", "state"),
    [
        (KeyboardInterrupt(), "cancelled"),
        (asyncio.CancelledError(), "cancelled"),
        (SystemExit(0), "succeeded"),
    ],
)
async def test_an_interruption_is_no_failure(rw, boss, error, state):
    with pytest.raises(type(error)):
        async with within(rw.track(id="t")):
            raise error
    assert boss.get("t").state == state


async def test_a_queues_own_retry_is_the_next_attempt(rw, boss):
    options = {"id": "t", "policy": runwatch.Policy(max_attempts=2), "retry_on": OSError}
    with pytest.raises(OSError, match="disk"):  # noqa: PT012
        async with within(rw.track(**options)) as op:
            await done(op.save_checkpoint({"page": 7}))
            raise OSError("disk")
    async with within(rw.track(**options)) as op:
        assert (op.attempt, op.checkpoint) == (2, {"page": 7})
    assert boss.get("t").state == "succeeded"


async def test_an_id_that_is_running_or_done_is_not_run_twice(rw):
    async with within(rw.track(id="t")):
        with pytest.raises(runwatch.WrongState, match="t exists and is running"):
            async with within(rw.track(id="t")):
                pytest.fail("it ran")
    with pytest.raises(runwatch.AlreadyDone, match="t exists and is succeeded"):
        async with within(rw.track(id="t")):
            pytest.fail("it ran")


@pytest.mark.parametrize("result", [object(), "x" * (2 << 20)], ids=["object", "oversized"])
async def test_a_result_that_cannot_be_stored_fails_the_work(rw, boss, result):
    with pytest.raises(runwatch.CallError, match="result"):
        async with within(rw.track(id="t")) as op:
            op.result = result
    assert boss.get("t").failure.code == "bad_result"


async def test_a_job_runs_at_once_and_ends_with_exit_code_zero(rw, boss):
    async with within(rw.track(id="t", kind="Job")) as op:
        assert boss.get("t").state == "running"
        await done(op.machine_up("here", cost_per_hour="3600"))
    ended = boss.get("t")
    assert ended.job.exit_code == 0
    assert ended.cost_usd > 0


async def test_a_block_that_ends_the_work_itself_is_left_alone(rw, boss, caplog):
    async with within(rw.track(id="t")) as op:
        await done(op.fail("bad_input"))
    assert boss.get("t").failure.code == "bad_input"
    assert not caplog.records


async def test_a_result_that_comes_too_late_is_logged(rw, boss, caplog):
    async with within(rw.track(id="t", policy=runwatch.Policy(max_runtime=0.1))) as op:
        await soon(lambda: op.stop_reason)
    assert (op.stop_reason, boss.get("t").state) == ("ended", "timed_out")
    assert "the result of t is not recorded" in caplog.text


FORKING = """
import os, sys, runwatch
with runwatch.Client().track(id="t") as op:
    if not os.fork():
        sys.exit(0)
    os.wait()
    op.result = "the parent's"
"""


@pytest.mark.slow
def test_a_forked_child_that_leaves_the_block_ends_nothing(run_python, boss):
    run_python(FORKING)
    assert boss.result("t") == "the parent's"
