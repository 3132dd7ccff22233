"""Process pools and other forks, in a process that has calls in flight."""

import signal

import pytest

from runwatch import Spec

pytestmark = pytest.mark.slow

# Unless the calls in flight are interrupted first, gRPC aborts one child in ten or so.
FORKS = """
import asyncio, os, sys, threading, runwatch

rw = runwatch.Client()

def fork_children():
    for _ in range(15):
        if not (child := os.fork()):
            os._exit(rw.get("open").done)
        assert os.waitpid(child, 0)[1] == 0
        yield

def blocking():
    found = []
    waits = [lambda: rw.wait("open").state, lambda: rw.group("g", wait=60).done]
    threads = [threading.Thread(target=lambda wait=wait: found.append(wait())) for wait in waits]
    for thread in threads:
        thread.start()
    events = rw.with_options(retry_for=0).watch(ids="open", until_done=True)
    next(events)
    for step, _ in enumerate(fork_children(), 1):
        rw.reporter("open").progress(step)
        assert next(events).operation.progress.current == step
    rw.reporter("open").succeed()
    for thread in threads:
        thread.join()
    assert set(found) == {"succeeded", True}

async def awaiting():
    aio = runwatch.AsyncClient(retry_for=0)
    waits = asyncio.gather(aio.wait("open"), aio.group("g", wait=60))
    events = aio.watch(ids="open", until_done=True)
    await anext(events)
    forks = fork_children()
    for step in range(1, 16):
        reporting = asyncio.create_task(aio.reporter("open").progress(step))
        await asyncio.sleep(0)
        next(forks) if step % 2 else await asyncio.to_thread(next, forks)
        await reporting
        assert (await anext(events)).operation.progress.current == step
    await aio.reporter("open").succeed()
    assert all(found.done for found in await waits)

blocking() if sys.argv[1] == "Client" else asyncio.run(awaiting())
"""

# The hook is registered first, so in the child it runs before Runwatch's own.
SIGNALLED_AT_ONCE = """
import os, signal
os.register_at_fork(after_in_child=lambda: os.kill(os.getpid(), signal.SIGTERM))
import runwatch

@runwatch.Client().worker()
def fork(run):
    child = os.fork() or os._exit(0)
    fork.stop()
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

fork.serve()
"""


def test_no_child_crashes_and_the_parents_calls_carry_on(run_python, boss, flavour):
    boss.create_run(id="open", group="g")
    run_python(FORKS, flavour)
    assert len(list(boss.events("open"))) == 17


def test_process_pools_in_a_workers_function_end(start_worker, boss):
    ids = boss.create_batch([Spec.run("pool")] * 10)
    start_worker(25, 30)
    assert [run.result for run in boss.as_completed(ids, timeout=60)] == [3] * 10


def test_a_signal_that_comes_just_after_the_fork_is_not_lost(run_python, boss):
    boss.create_run(id="r")
    # Setting one of Python's own variables gets a new interpreter, with nothing imported yet.
    run_python(SIGNALLED_AT_ONCE, PYTHONFAULTHANDLER="1")
    assert boss.result("r") == -signal.SIGTERM


FORK_AMID_A_STEP = """
import os, sys, threading, time, runwatch
from runwatch._transport import forks
from runwatch._transport.blocking_channel import BlockingChannel

forks._LONGEST_WAIT = 60
real, begun, resumed = getattr(BlockingChannel, sys.argv[1]), threading.Event(), threading.Event()

def slowly(*arguments):
    begun.set()
    while not forks._forking_threads:
        time.sleep(0.001)
    # This is longer than a fork waits when it knows of nothing that is under way.
    time.sleep(0.2)
    resumed.set()
    return real(*arguments)

def call():
    with runwatch.Client() as rw:
        rw.balance()

setattr(BlockingChannel, sys.argv[1], slowly)
threading.Thread(target=call, daemon=True).start()
begun.wait()
if not os.fork():
    os._exit(not resumed.is_set())
print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
os._exit(0)
"""


@pytest.mark.parametrize("step", ["__init__", "close"])
def test_a_fork_waits_for_a_channel_that_another_thread_opens_or_closes(run_python, step):
    assert run_python(FORK_AMID_A_STEP, step) == "0\n"
