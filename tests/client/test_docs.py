"""The client's page and the example programs, run as they are."""

import contextlib
import http.client
import json
import os
import signal
import sqlite3
import sys
from decimal import Decimal

import pytest

import runwatch
from runwatch import Spec
from tests.client.piped import Piped
from tests.support.docs import ROOT, blocks
from tests.support.servers import clean_environment, eventually

pytestmark = pytest.mark.slow

IN_A_SESSION = """
import os, runpy, sys
os.setsid()
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def kill_group(program):
    if program.returncode is None:
        os.killpg(program.pid, signal.SIGKILL)


@pytest.fixture
def example(workspace):
    """Starts an example program, in a process group that ends with the test."""
    with contextlib.ExitStack() as stack:

        def start(name, server, *arguments):
            variables = {"RUNWATCH_ADDRESS": server.address, "RUNWATCH_WORKSPACE": workspace}
            command = [sys.executable, "-c", IN_A_SESSION, ROOT / "docs/examples" / name]
            program = Piped([*command, *arguments], clean_environment(**variables))
            stack.enter_context(program)
            stack.callback(kill_group, program)
            return program

        yield start


def test_the_page(server, workspace, monkeypatch):
    monkeypatch.setenv("RUNWATCH_ADDRESS", server.address)
    monkeypatch.setenv("RUNWATCH_WORKSPACE", workspace)
    names, examples = {}, blocks("docs/client.md", "python")
    assert len(examples) >= 10
    for code in examples:
        exec(code, names)
    names["rw"].close()


def test_the_page_names_every_method_but_the_workers():
    page = (ROOT / "docs/client.md").read_text()
    methods = {name for name in dir(runwatch.Client) if not name.startswith("_")}
    missing = {name for name in methods if f"`{name}" not in page and f".{name}(" not in page}
    assert missing <= {"attach", "claim", "track", "worker"}


def test_the_billing_consumer_bills_once_however_it_is_killed(start_server, example, tmp_path):
    server, ledger = start_server(), tmp_path / "ledger.db"

    def charges():
        with contextlib.closing(sqlite3.connect(ledger, timeout=30)) as connection:
            return connection.execute("SELECT workspace, id, usd, points FROM charges").fetchall()

    with runwatch.Client(server.address, workspace="a") as rw:
        made = rw.create_batch([Spec.run(group="g")] * 200)
        rw.reporter(made[0]).spend("0.4")
        rw.cancel_group("g")
        rw.reporter(made[0]).cancelled()
        for _ in range(2):
            consumer = example("billing_consumer.py", server, ledger)
            assert consumer.stdout.readline()
            consumer.kill()
            consumer.wait()
            made.append(rw.cancel(rw.create_run().id).id)
        assert example("billing_consumer.py", server, ledger).stdout.readline()
        server.kill()
        server.start()
        eventually(lambda: len(charges()) == len(made), 60)
        rw.reporter(made[0]).add_spend("0.1")
        elsewhere = rw.with_options(workspace="b")
        elsewhere.create_generation(id="last", points_per_image="1.5")
        elsewhere.reporter("last").image(0)
    eventually(lambda: charges()[-1][1] == "last", 60)
    *runs, (workspace, _, _, points) = charges()
    assert sorted(id for _, id, _, _ in runs) == sorted([*made, made[0]])
    assert sum(Decimal(usd) for _, _, usd, _ in runs) == Decimal("0.5")
    assert (workspace, Decimal(points)) == ("b", Decimal("1.5"))


def test_the_image_webhook_takes_duplicates_latecomers_and_nonsense(server, other, example):
    port = int(example("image_webhook.py", server, "0").stdout.readline().split()[-1])

    def post(news):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("POST", "/", json.dumps(news))
            return connection.getresponse().status

    other.create_generation(id="t", image_count=2, points_per_image=3)
    ready = {"task": "t", "index": 1, "url": "https://cdn.example/1.png"}
    failed = {"task": "t", "index": 0, "error": "blocked"}
    for news in (ready, ready, failed, failed, ready, ready | {"index": 0}):
        assert post(news) == 204
    assert [post(news) for news in ([], {}, ready | {"index": "1"})] == [400] * 3
    assert post(ready | {"task": "unknown"}) == 404
    task = other.get("t").generation
    assert [image.url for image in task.images] == [ready["url"]]
    assert (task.failed_images[0].failure.message, task.settlement.refunded_points) == (
        "blocked",
        3,
    )


def test_the_gpu_scheduler_runs_and_stops_jobs_and_starves_none(server, other, example):
    def job(id, group, code):
        return runwatch.Spec.job(id=id, group=group, input=[sys.executable, "-c", code])

    large = [job(f"large-{n}", "large", "import time; time.sleep(100)") for n in range(200)]
    other.create_batch([*large, job("small", "small", "raise SystemExit(3)")])
    other.create_job(id="nonsense")
    example("gpu_scheduler.py", server)
    small = other.wait("small", timeout=60)
    assert (small.job.exit_code, small.spend_usd) == (3, {"boot": Decimal("0.05")})
    assert small.cost_usd > Decimal("0.05")
    assert other.wait("nonsense", timeout=60).failure.code == "bad_input"
    assert any(one.operation.state == "running" for one in other.watch(ids="large-0", timeout=60))
    assert other.get("large-1").queue_reason == "max_parallel"
    other.cancel_group("large")
    assert other.wait("large-0", timeout=60).state == "cancelled"
    assert list(other.events("large-0"))[-1].cause == "report"
