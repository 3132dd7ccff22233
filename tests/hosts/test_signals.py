"""A worker shares SIGTERM and SIGINT with the program that it serves in."""

import asyncio
import signal
import sys
import threading

import pytest

import runwatch
from tests.support import processes
from tests.support.servers import clean_environment

# The work signals its own process, and outlasts the moment in which a cut drain would stop it.
PRELUDE = """
import asyncio, os, signal, sys, runwatch
NUMBER = getattr(signal, sys.argv[1])
signal.signal(signal.SIGINT, signal.default_int_handler)

@runwatch.Client().worker()
def blocking(run):
    os.kill(os.getpid(), NUMBER)
    run.wait_until_stopped(0.4)
    run.raise_if_stopped()

@runwatch.AsyncClient().worker()
async def worker(run):
    os.kill(os.getpid(), NUMBER)
    await run.wait_until_stopped(0.4)
    run.raise_if_stopped()

@runwatch.AsyncClient().worker("other")
async def idle(run): ...
"""
LOOP_HANDLER = """
async def main():
    asyncio.get_running_loop().add_signal_handler(NUMBER, lambda: print("host") or worker.stop())
    await asyncio.gather(worker.serve(), idle.serve())
"""
HOSTS = {
    "has no handler": ("asyncio.run(worker.serve())", ""),
    "stops the worker too": (
        """
handler = lambda *_: print("host") or blocking.stop()
signal.signal(NUMBER, handler)
blocking.serve()
assert signal.getsignal(NUMBER) is handler
""",
        "host\n",
    ),
    "exits": ("signal.signal(NUMBER, lambda *_: sys.exit(0))\nblocking.serve()\nprint('on')", ""),
    "uses its loop": (LOOP_HANDLER + "asyncio.run(main())", "host\n"),
    "uses uvloop": (LOOP_HANDLER + "import uvloop; uvloop.run(main())", "host\n"),
    "calls an earlier worker's handler": (
        """
async def main():
    serving = asyncio.create_task(idle.serve())
    await asyncio.sleep(0)
    saved = signal.signal(NUMBER, lambda *given: print("host") or saved(*given))
    idle.stop()
    await serving
    await worker.serve()
asyncio.run(main())
""",
        "host\n",
    ),
    "cancels the task": (
        """
async def main():
    serving = asyncio.create_task(worker.serve())
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(NUMBER, loop.call_later, 0.1, serving.cancel)
    await asyncio.wait([serving])
    print(serving.cancelled())
asyncio.run(main())
""",
        "True\n",
    ),
}
RESTORES_LATE = """
async def main():
    serving = asyncio.create_task(idle.serve())
    await asyncio.sleep(0)
    saved = signal.signal(NUMBER, print)
    idle.stop()
    await serving
    assert signal.getsignal(NUMBER) is print
    signal.signal(NUMBER, saved)
asyncio.run(main())
signal.raise_signal(NUMBER)
"""


@pytest.fixture
def run_host(server, workspace):
    variables = clean_environment(RUNWATCH_ADDRESS=server.address, RUNWATCH_WORKSPACE=workspace)
    return lambda code, name: processes.run(
        [sys.executable, "-c", PRELUDE + code, name], env=variables
    )


@pytest.fixture
def rw(server, workspace):
    with runwatch.Client(server.address, workspace=workspace) as client:
        yield client


@pytest.mark.slow
@pytest.mark.parametrize(
    ("host", "name"),
    [*((host, "SIGTERM") for host in HOSTS), ("has no handler", "SIGINT"), ("exits", "SIGINT")],
)
def test_the_worker_drains_and_the_hosts_handler_runs_once(run_host, rw, host, name):
    code, printed = HOSTS[host]
    rw.create_run(id="r")
    ended = run_host(code, name)
    assert (ended.returncode, ended.stdout) == (0, printed), ended.stderr
    assert rw.get("r").state == "succeeded"


@pytest.mark.slow
def test_a_later_handler_is_kept_and_ours_swallows_nothing_once_it_is_put_back(run_host):
    ended = run_host(RESTORES_LATE, "SIGTERM")
    assert ended.returncode == -signal.SIGTERM, ended.stderr


def test_a_stop_reaches_a_thread_that_is_starting_but_not_a_later_one(rw):
    worker = rw.worker()(lambda run: "served")
    for _ in range(2):
        serving = threading.Thread(target=worker.serve, daemon=True)
        worker.stop()
        serving.start()
        serving.join(20)
        assert not serving.is_alive()
    worker.stop()
    serving = threading.Thread(target=worker.serve, daemon=True)
    serving.start()
    assert rw.result(rw.create_run().id, timeout=20) == "served"
    worker.stop()
    serving.join()


async def test_a_stop_reaches_a_task_that_is_starting_but_not_a_later_one(server, workspace):
    async with runwatch.AsyncClient(server.address, workspace=workspace) as rw, asyncio.timeout(30):

        @rw.worker()
        async def worker(run):
            return "served"

        for _ in range(2):
            serving = asyncio.create_task(worker.serve())
            worker.stop()
            await serving
        worker.stop()
        serving = asyncio.create_task(worker.serve())
        assert await rw.result((await rw.create_run()).id) == "served"
        worker.stop()
        await serving
