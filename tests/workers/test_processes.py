"""The client in the kinds of process that people have."""

import subprocess
import sys

import pytest

import runwatch
from tests.client.piped import Piped
from tests.support.docs import ROOT
from tests.support.servers import clean_environment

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
import ctypes, runwatch
with runwatch.Client().track(id="t", lease=1):
    print(flush=True)
    ctypes.PyDLL(None).getchar()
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


def test_a_c_call_that_holds_the_gil_loses_the_claim_as_the_manual_says(server, workspace, boss):
    environment = clean_environment(RUNWATCH_ADDRESS=server.address, RUNWATCH_WORKSPACE=workspace)
    with Piped([sys.executable, "-c", HOLDS_THE_GIL], environment) as process:
        process.stdout.readline()
        with pytest.raises(runwatch.Failed, match="worker_lost") as failed:
            boss.result("t", timeout=30)
        assert "is not recorded" in process.communicate("\n")[1]
    assert "GIL" in failed.value.operation.failure.next_action
    assert "GIL" in (ROOT / "docs/workers.md").read_text()
