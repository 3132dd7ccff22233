"""The client in the kinds of process that people have."""

import signal
import subprocess
import sys
from contextlib import ExitStack
from datetime import timedelta

import pytest

import runwatch
from tests.client.piped import Piped
from tests.support.servers import clean_environment, eventually

pytestmark = pytest.mark.slow

GEVENT = """
import sys
if sys.argv[1] == "imported first":
    import runwatch
import gevent.monkey
gevent.monkey.patch_all()
import runwatch

rw = runwatch.Client()

def tracked(number):
    with rw.track(id=f"t{number}", lease=4) as run:
        run.progress(1)
        heard = run.operation.holder.last_heard_at
        while not run.operation.progress or rw.get(run.id).holder.last_heard_at == heard:
            gevent.sleep(0.01)
        run.result = number

gevent.joinall([gevent.spawn(tracked, number) for number in range(3)], raise_error=True)
worker = rw.worker("double", concurrency=2)(lambda run: run.input * 2)
serving = gevent.spawn(worker.serve)
assert not rw.wait(rw.create_run("other").id, timeout=0.05).done
print(rw.result(rw.create_run("double", input=21).id))
worker.stop()
serving.get()
"""

DAEMON = """
import os, runwatch
rw = runwatch.Client()
rw.create_run(id="before")
if os.fork():
    os._exit(0)
os.setsid()
if os.fork():
    os._exit(0)
os.chdir("/")
os.closerange(0, 3)
with rw.track(id="t") as run:
    run.result = rw.cancel("before").state
"""

HOLDS_THE_GIL = """
import asyncio, ctypes, multiprocessing, sys, runwatch
rw = runwatch.Client()

def hold(_=None):
    print(flush=True)
    if sys.argv[1] == "again and again":
        for _ in range(6):
            ctypes.PyDLL(None).usleep(1_200_000)
    ctypes.PyDLL(None).getchar()

async def track():
    async with runwatch.AsyncClient().track(id="t", lease=1):
        hold()

if sys.argv[1] == "asyncio":
    asyncio.run(track())
elif sys.argv[1] == "worker":
    worker = rw.worker(lease=1)(lambda _: (hold(), worker.stop())[0])
    rw.create_run(id="t")
    worker.serve()
else:
    with rw.track(id="t", lease=1):
        if sys.argv[1] == "after a fork":
            multiprocessing.get_context("fork").Process().start()
        hold()
"""

INTERRUPTED_ELSEWHERE = """
import signal, threading, runwatch
with runwatch.Client().track(lease=3600) as run:
    threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
    try:
        run.wait_until_stopped()
    except KeyboardInterrupt:
        print("interrupted")
"""


def test_a_ctrl_c_that_another_thread_takes_ends_a_wait(run_python):
    assert run_python(INTERRUPTED_ELSEWHERE) == "interrupted\n"


@pytest.mark.parametrize("order", ["patched first", "imported first"])
def test_under_gevent(server, workspace, boss, order):
    environment = clean_environment(RUNWATCH_ADDRESS=server.address, RUNWATCH_WORKSPACE=workspace)
    # A fork would come with too much imported before the patching.
    finished = subprocess.run(
        [sys.executable, "-c", GEVENT, order],
        env=environment,
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert (finished.stdout, "Traceback" in finished.stderr) == ("42\n", False), finished.stderr
    assert [boss.result(f"t{number}") for number in range(3)] == [0, 1, 2]


def test_in_a_daemon_that_has_left_its_parent_and_closed_its_streams(run_python, boss):
    run_python(DAEMON)
    assert next(boss.watch(endings_only=True, states="succeeded", timeout=30)).operation.id == "t"
    assert boss.result("t") == "cancelled"


@pytest.fixture
def hold_the_gil(server, workspace, boss):
    """Gives a process whose work has been in one C call for longer than its lease."""
    environment = clean_environment(RUNWATCH_ADDRESS=server.address, RUNWATCH_WORKSPACE=workspace)

    def is_overdue():
        holder = boss.get("t").holder
        return holder.expires_at - holder.last_heard_at > timedelta(seconds=2.5)

    with ExitStack() as stack:

        def start(how):
            process = stack.enter_context(
                Piped([sys.executable, "-c", HOLDS_THE_GIL, how], environment)
            )
            process.stdout.readline()
            eventually(is_overdue)
            return process

        yield start


@pytest.mark.parametrize("how", ["track", "asyncio", "worker", "after a fork", "again and again"])
def test_a_c_call_that_holds_the_gil_loses_nothing(hold_the_gil, boss, how):
    assert hold_the_gil(how).communicate("\n")[1] == ""
    assert (boss.get("t").state, boss.get("t").attempt) == ("succeeded", 1)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "stopped"])
def test_a_process_that_no_longer_answers_loses_its_claim(hold_the_gil, boss, how):
    process = hold_the_gil("track")
    process.send_signal(how)
    try:
        assert boss.wait("t", timeout=30).failure.code == "worker_lost"
    finally:
        process.kill()


def test_work_that_is_handed_to_a_dead_idle_worker_uses_no_attempt(
    start_server, start_worker, workspace
):
    server = start_server()
    process = start_worker(address=server.address)
    # Its first poll is over, and the two that wait are its stream and its next poll.
    eventually(lambda: server.metric("runwatch_calls_total", method="BatchClaim"))
    eventually(lambda: server.metric("runwatch_watchers") == 2)
    process.send_signal(signal.SIGSTOP)
    with runwatch.Client(server.address, workspace=workspace) as boss:
        boss.create_run(id="r")
        eventually(lambda: boss.get("r").holder)
        process.kill()
        eventually(lambda: not boss.get("r").holder)
        assert (boss.get("r").state, boss.get("r").attempt) == ("queued", 1)
