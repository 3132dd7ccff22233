"""What a child process reports under its parent's claim is stored, however the child ends."""

import sys
from decimal import Decimal

import pytest

from tests.support import processes
from tests.support.servers import clean_environment

pytestmark = pytest.mark.slow

PROGRAM = """
import asyncio, logging, multiprocessing, os, sys, runwatch

def report(op):
    op.log("a line")
    op.write(b"bytes\\n", stream="raw")
    op.metrics(loss=0.5)
    op.progress(3, 4, "in the child")
    paid = op.add_spend("0.25")
    if asyncio.iscoroutine(paid):
        asyncio.run(paid)
    logging.warning("a record")

def square(op, number):
    op.log(number)
    op.metrics(loss=0.5)
    return number * number

def start_children(op):
    context = multiprocessing.get_context(sys.argv[1])
    child = context.Process(target=report, args=[op])
    child.start()
    child.join()
    assert child.exitcode == 0
    with context.Pool(2) as pool:
        op.result = pool.starmap(square, [(op, 2), (op, 3)])

async def awaiting():
    async with runwatch.AsyncClient().track("parent", required=bool(sys.argv[3])) as op:
        start_children(op)

if __name__ == "__main__":
    logging.basicConfig(handlers=[runwatch.LogHandler()], format="%(message)s")
    if sys.argv[2] == "AsyncClient":
        asyncio.run(awaiting())
    else:
        with runwatch.Client().track("parent", required=bool(sys.argv[3])) as op:
            start_children(op)
"""


@pytest.mark.parametrize(
    ("method", "flavour", "required"),
    [
        ("fork", "Client", ""),
        ("fork", "Client", "yes"),
        ("fork", "AsyncClient", ""),
        ("fork", "AsyncClient", "yes"),
        ("spawn", "Client", ""),
    ],
)
def test_children_report_through_their_parent(
    boss, server, workspace, tmp_path, method, flavour, required
):
    (program := tmp_path / "program.py").write_text(PROGRAM)
    environment = clean_environment(RUNWATCH_ADDRESS=server.address, RUNWATCH_WORKSPACE=workspace)
    ran = processes.run([sys.executable, program, method, flavour, required], env=environment)
    assert (ran.returncode, "Traceback" in ran.stderr) == (0, False), ran.stderr
    [run] = boss.list()
    assert (run.result, run.progress.message) == ([4, 9], "in the child")
    assert run.cost_usd == Decimal("0.25")
    lines = "".join(chunk.text for chunk in boss.output(run.id)).splitlines()
    assert sorted(lines) == ["2", "3", "a line", *["a record"] * (method == "fork"), "bytes"]
    points = boss.metrics(run.id)["loss"].points
    assert [(point.step, point.value) for point in points] == [(0, 0.5), (1, 0.5), (2, 0.5)]


ORPHAN = """
import os, runwatch
run = runwatch.Client().claim()
reading, writing = os.pipe()
if os.fork():
    os._exit(0)
os.close(writing)
os.read(reading, 1)
run.log("nobody takes this")
run.succeed("the child's")
"""

REPORTER = """
import multiprocessing, runwatch
def write():
    runwatch.Client().reporter("r").log("the last words")
child = multiprocessing.get_context("fork").Process(target=write)
child.start()
child.join()
"""

CANCELLED = """
import multiprocessing, runwatch
rw = runwatch.Client()
def work():
    rw.cancel(op.id)
    while not op.stop_reason:
        op.progress(1)
with rw.track(id="r") as op:
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join()
    op.cancelled()
"""


def test_a_forked_child_that_outlives_its_parent_can_still_end_the_work(run_python, boss):
    boss.create_run(id="r")
    run_python(ORPHAN)
    assert boss.result("r", timeout=20) == "the child's"


def test_a_childs_own_reporter_is_flushed_when_the_child_ends(run_python, boss):
    boss.create_run(id="r")
    run_python(REPORTER)
    assert [chunk.text for chunk in boss.output("r")] == ["the last words\n"]


def test_a_child_hears_of_a_stop_when_it_reports(run_python, boss):
    run_python(CANCELLED)
    assert boss.get("r").state == "cancelled"
