"""Workers, in this process and in processes that are signalled and killed."""

import asyncio
import signal
import socket
import threading

import pytest

import runwatch
from runwatch._transport import target
from runwatch._worker import loop
from tests.support.clock import wait_for_an_outage
from tests.support.idle import is_idle
from tests.support.servers import eventually
from tests.workers.flavours import from_thread, serving, soon

slow = pytest.mark.slow


async def test_it_runs_as_many_at_once_as_it_may(rw, boss):
    gate = threading.Event()
    boss.create_batch(runwatch.Spec.run("double", input=n, group="g") for n in range(7))
    other = boss.create_run("other")

    def double(run):
        run.progress(1)
        gate.wait(30)
        return run.input * 2

    async with serving(rw, double, "double", concurrency=3):
        await soon(lambda: boss.group("g").counts.get("running") == 3)
        # A worker that wanted a fourth would have asked before this report is sent and seen.
        await soon(lambda: sum(bool(run.progress) for run in boss.list(group="g")) == 3)
        assert boss.group("g").counts == {"running": 3, "queued": 4}
        gate.set()
        await soon(lambda: boss.group("g").done)
    assert sorted(run.result for run in boss.list(group="g")) == list(range(0, 14, 2))
    assert boss.get(other.id).state == "queued"


async def test_only_marked_exceptions_are_retried(rw, boss, caplog):
    errors = [runwatch.Retryable("busy"), ConnectionResetError("reset"), KeyError("bug")]
    boss.create_run(id="r", policy=runwatch.Policy(max_attempts=9, retry_delay=0.01))

    def flaky(run):
        raise errors[run.attempt - 1]

    async with serving(rw, flaky, retry_on=(ConnectionError,)):
        await soon(lambda: boss.get("r").done)
    codes = [attempt.failure.code for attempt in boss.get("r").attempts]
    assert codes == ["retryable", "connection_reset_error", "key_error"]
    assert "KeyError: 'bug'" in caplog.text


async def test_a_stop_is_no_error_but_another_operations_ending_is(rw, boss, caplog):
    def work(run):
        if run.id == "cancelled":
            boss.cancel(run.id)
            eventually(lambda: run.stop_reason)
            run.raise_if_stopped()
        with boss.track(id="inner"):
            pytest.fail("it ran")

    with boss.track(id="inner"):
        boss.create_run(id="cancelled")
        boss.create_run(id="outer")
    async with serving(rw, work):
        await soon(lambda: boss.get("outer").done)
    assert boss.get("cancelled").state == "cancelled"
    assert caplog.messages == ["the work on outer raised an exception"]


async def test_a_report_that_the_drain_overtook_is_no_fault_of_the_work(
    server, workspace, boss, caplog, monkeypatch
):
    monkeypatch.setattr(loop, "_NOTICE_SECONDS", 0.01)
    boss.create_run(id="r")
    handed_back = threading.Event()
    with runwatch.Client(server.address, workspace=workspace) as rw:

        @rw.worker(drain=0)
        def worker(run):
            worker.stop()
            handed_back.wait(30)
            run.save_checkpoint(1)

        await asyncio.to_thread(worker.serve)
        handed_back.set()
        await soon(lambda: caplog.records)
    [record] = caplog.records
    assert (record.levelname, record.exc_info) == ("WARNING", None)
    assert record.message.startswith("r outlasted the drain: this claim no longer holds r")
    assert (boss.get("r").state, boss.get("r").attempt) == ("queued", 1)


async def test_a_report_after_the_works_own_requeue_is_its_fault(rw, boss, caplog):
    boss.create_run(id="r")
    claims = []

    def work(run):
        claims.append(run)
        if len(claims) == 1:
            from_thread(event_loop, run.requeue())
            from_thread(event_loop, run.save_checkpoint(1))

    event_loop = asyncio.get_running_loop()
    async with serving(rw, work):
        await soon(lambda: boss.get("r").done)
    assert caplog.messages == ["the work on r raised an exception"]


async def test_work_that_cancels_itself_fails_and_is_not_run_for_ever(rw, boss, caplog):
    boss.create_run(id="r")

    def awaits_a_cancelled_task(run):
        raise asyncio.CancelledError

    async with serving(rw, awaits_a_cancelled_task):
        await soon(lambda: boss.get("r").done)
    assert "raised CancelledError()" in boss.get("r").failure.message
    assert "the work on r raised an exception" in caplog.text


async def test_work_is_requeued_when_its_loop_shuts_down(server, workspace, boss):
    boss.create_run(id="r")

    async def main():
        began = asyncio.Event()

        @runwatch.AsyncClient(server.address, workspace=workspace).worker()
        async def worker(run):
            began.set()
            await asyncio.sleep(100)

        serving = asyncio.create_task(worker.serve())
        await began.wait()
        return serving

    await asyncio.to_thread(asyncio.run, main())
    assert (boss.get("r").state, boss.get("r").attempt) == ("queued", 1)


async def test_a_stop_that_comes_before_serve_waits_for_no_drain(rw):
    async with asyncio.timeout(20), serving(rw, print, drain=40) as served:
        pass
    assert served.done()


async def test_a_worker_serves_once_at_a_time(server, workspace):
    @runwatch.AsyncClient(server.address, workspace=workspace).worker()
    async def worker(run): ...

    first = asyncio.create_task(worker.serve())
    await asyncio.sleep(0)
    with pytest.raises(RuntimeError, match="concurrency"):
        await worker.serve()
    worker.stop()
    await first


@slow
async def test_an_address_that_never_answers_is_named(connect, caplog, monkeypatch):
    monkeypatch.setitem(target._OPTIONS, "grpc.min_reconnect_backoff_ms", 300)
    monkeypatch.setattr(loop, "SHORTEST_TRY", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        async with serving(connect(address), print):
            await soon(lambda: address in caplog.text, seconds=40)
            silent.close()


@slow
def test_a_child_that_the_work_forks_can_be_terminated(start_worker, boss):
    start_worker()
    assert boss.result(boss.create_run("fork").id, timeout=60) == -signal.SIGTERM


@slow
def test_work_that_kills_its_worker_at_once_runs_out_of_attempts(start_worker, boss):
    boss.create_job("die", id="j", policy=runwatch.Policy(max_attempts=2, retry_delay=0.01))
    for _ in range(2):
        assert start_worker(0, 1).wait(30) == 1
    job = boss.wait("j", timeout=30)
    assert [attempt.failure.code for attempt in job.attempts] == ["worker_lost"] * 2


async def test_a_refused_claim_ends_serve_with_the_cause(rw):
    with pytest.raises(runwatch.LimitExceeded, match="lease"):
        async with serving(rw, print, lease=0.001) as served:
            await asyncio.wait([served])


def test_a_misused_decorator_says_so(boss, server):
    async def asynchronous(run): ...

    with pytest.raises(runwatch.InvalidField, match="as in @client"):
        boss.worker(print)
    with pytest.raises(TypeError, match="AsyncClient"):
        boss.worker("x")(asynchronous)
    with pytest.raises(TypeError, match="async function"):
        runwatch.AsyncClient(server.address).worker("x")(print)
    with pytest.raises(runwatch.InvalidField, match="concurrency"):
        boss.worker("x", concurrency=0)
    for mistake in ([OSError], "OSError", OSError(), (OSError, None)):
        with pytest.raises(runwatch.InvalidField, match="retry_on"):
            boss.worker("x", retry_on=mistake)
        with pytest.raises(runwatch.InvalidField, match="retry_on"), boss.track(retry_on=mistake):
            pytest.fail("it ran")


@slow
def test_sigterm_drains_then_requeues_without_using_an_attempt(start_worker, boss, tmp_path):
    worker, gate = start_worker(2.5), tmp_path / "gate"
    boss.create_run("sleep", id="deaf", input=100)
    boss.create_run("listen", id="listening")
    boss.create_run("pay", id="asking")
    boss.wait("asking", stop_at_approval=True, timeout=30)
    boss.create_run("gated", id="short", input=str(gate))
    eventually(lambda: boss.get("short").progress)
    worker.terminate()
    eventually(lambda: not boss.get("asking").holder)
    gate.touch()
    boss.create_run("sleep", id="later", input=0)
    assert worker.wait(30) == 0
    found = {run.id: (run.state, run.attempt, run.holder) for run in boss.list()}
    assert found == {
        "short": ("succeeded", 1, None),
        "deaf": ("queued", 1, None),
        "listening": ("queued", 1, None),
        "asking": ("awaiting_approval", 1, None),
        "later": ("queued", 1, None),
    }


@slow
def test_a_second_signal_cuts_the_drain_short(start_worker, boss):
    worker = start_worker(100)
    boss.create_run("sleep", id="deaf", input=100)
    boss.create_run("pay", id="asking")
    boss.wait("asking", stop_at_approval=True, timeout=30)
    worker.send_signal(signal.SIGINT)
    eventually(lambda: not boss.get("asking").holder)
    worker.send_signal(signal.SIGINT)
    assert worker.wait(30) == 0
    assert boss.get("deaf").state == "queued"


@slow
def test_a_signal_that_another_thread_takes_stops_an_idle_worker(start_worker, boss, tmp_path):
    worker, gate = start_worker(), tmp_path / "gate"
    boss.result(boss.create_run("signal", input=str(gate)).id, timeout=30)
    eventually(lambda: is_idle(worker))
    gate.touch()
    assert worker.wait(15) == 0


@slow
def test_a_worker_that_stops_amid_claims_loses_none(start_worker, boss):
    boss.create_batch([runwatch.Spec.run(group="g")] * 1000)
    for _ in range(3):
        before = boss.group("g").counts.get("succeeded", 0)
        worker = start_worker()
        eventually(lambda done=before: boss.group("g").counts.get("succeeded", 0) > done)
        worker.terminate()
        assert worker.wait(30) == 0
        assert set(boss.group("g").counts) <= {"queued", "succeeded"}


@slow
def test_an_approval_outlasts_its_worker(start_worker, boss):
    first = start_worker()
    boss.create_run("pay", id="r")
    boss.wait("r", stop_at_approval=True, timeout=30)
    first.kill()
    boss.approve("r", key="wire")
    second = start_worker()
    assert boss.result("r", timeout=60) == {"drafted_by": first.pid, "paid_by": second.pid}
    assert boss.get("r").attempt == 1


@slow
def test_a_killed_workers_jobs_move_on_and_their_cost_stops(start_worker, boss):
    worker = start_worker()
    twice = runwatch.Policy(max_attempts=2)
    boss.create_job("rent", id="starting", input={"start": False})
    boss.create_job("rent", id="running", input={"start": True}, policy=twice)
    eventually(lambda: boss.get("starting").job.machines and boss.get("running").started_at)
    worker.kill()
    assert boss.wait("starting", timeout=30).failure.code == "worker_lost"
    eventually(lambda: boss.get("running").attempt == 2)
    for job in boss.list():
        (machine,) = job.job.machines
        assert float(job.cost_usd) == (machine.down_at - machine.up_at).total_seconds()


@slow
def test_a_worker_outlasts_its_server(start_worker, start_server, workspace, tmp_path):
    server, gate = start_server(), tmp_path / "gate"
    # The last kill may swallow the answer to a result, which would then be resent all drain long.
    worker = start_worker(0, address=server.address)
    with runwatch.Client(server.address, workspace=workspace) as boss:
        boss.create_run("gated", id="before", input=str(gate))
        eventually(lambda: boss.get("before").progress)
        server.kill()
        gate.touch()
        wait_for_an_outage()
        server.start()
        boss.create_run(id="after")
        assert [boss.result(id, timeout=60) for id in ("before", "after")] == ["finished"] * 2
    server.kill()
    worker.terminate()
    assert worker.wait(30) == 0
