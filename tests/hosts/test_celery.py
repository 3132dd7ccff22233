"""`runwatch.celery.install` in real Celery workers, on a real Redis."""

import contextlib
import gc
import os
import signal
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from celery import group
from celery.exceptions import TaskRevokedError

import runwatch
from runwatch._worker import backlog
from tests.hosts.celery_tasks import new_app
from tests.support import processes
from tests.support.servers import clean_environment, eventually

pytestmark = pytest.mark.slow


class Site:
    """A queue of its own, with an app that sends to it and a client that sees its tasks."""

    def __init__(self, broker, server, folder, **options):
        self._broker, self._folder, self.name = broker, folder, f"w-{uuid.uuid4().hex[:12]}"
        self._settings = {"RUNWATCH_ADDRESS": server.address, "RUNWATCH_WORKSPACE": self.name}
        self.rw = runwatch.Client(server.address, workspace=self.name)
        self.app = new_app(broker, self.name, self.rw, **options)
        self._log = folder / f"{self.name}.log"
        self._stack = contextlib.ExitStack()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stack.close()
        self.app.close()
        self.rw.close()

    @property
    def log(self):
        return self._log.read_text()

    def environment(self, **variables):
        return clean_environment(
            BROKER=self._broker, QUEUE=self.name, C_FORCE_ROOT="1", **self._settings, **variables
        )

    def start_worker(self, *flags, **variables):
        command = [sys.executable, "-m", "celery", "-A", "celery_tasks", "worker", *flags]
        command += ["-n", uuid.uuid4().hex, "--without-mingle", "--without-gossip"]
        with self._log.open("a") as log:
            worker = processes.start(
                command,
                cwd=Path(__file__).parent,
                env=self.environment(**variables),
                stdout=log,
                stderr=log,
            )
        self._stack.callback(worker.wait)
        self._stack.callback(worker.kill)
        return worker

    def send(self, name, *args, **options):
        return self.app.tasks[name].apply_async(args, **options)

    def seen(self, id, condition=lambda run: True):
        def look():
            with contextlib.suppress(runwatch.NotFound):
                return condition(run := self.rw.get(id)) and run

        return eventually(look, 40)

    def ended(self, id):
        return self.seen(id, lambda run: run.done)

    def running(self, id):
        return self.seen(id, lambda run: run.state == "running")

    def text(self, id):
        return "".join(chunk.text for chunk in self.rw.output(id))


def codes(run):
    return [attempt.failure and attempt.failure.code for attempt in run.attempts]


def pid_at(gate):
    file = Path(f"{gate}.pid")
    return int(eventually(lambda: file.exists() and file.read_text(), 40))


def is_gone(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return False


@pytest.fixture(scope="module")
def broker(program, tmp_path_factory):
    socket = tmp_path_factory.mktemp("redis") / "socket"
    command = [program("redis-server"), "--port", "0", "--unixsocket", socket, "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=socket.parent) as process:
        try:
            eventually(socket.exists)
            yield str(socket)
        finally:
            # Celery's results talk to Redis when they are collected.
            gc.collect()
            process.kill()


@pytest.fixture(scope="module")
def prefork(broker, server, tmp_path_factory):
    with Site(broker, server, tmp_path_factory.mktemp("celery")) as site:
        site.start_worker("--concurrency", "2")
        yield site
        assert "Signal handler" not in site.log
        assert "recorded" not in site.log


@pytest.fixture
def site(broker, server, tmp_path):
    with Site(broker, server, tmp_path) as site:
        yield site


@pytest.fixture
def gate(tmp_path):
    return str(tmp_path / "gate")


def test_importing_runwatch_does_not_import_celery():
    script = "import runwatch, sys; assert 'celery' not in sys.modules; runwatch.celery.install"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_task_reports_and_succeeds_under_its_id(prefork, gate):
    task = prefork.send("report", gate)
    run = prefork.seen(task.id, lambda run: run.progress and run.progress.message == "halfway")
    assert (run.state, run.name, run.input) == ("running", "report", None)
    Path(gate).touch()
    run = prefork.ended(task.id)
    assert (run.state, run.result, run.attempt) == ("succeeded", "done", 1)
    assert prefork.text(task.id) == "a line\na record\n"
    assert [series.name for series in prefork.rw.metrics(task.id).values()] == ["loss"]


@pytest.mark.parametrize(
    ("name", "args", "state", "result", "failures"),
    [
        ("divide", (), "failed", None, ["zero_division_error"]),
        ("flaky", (2,), "succeeded", "through", ["connection_error", "connection_error", None]),
        ("flaky", (9,), "failed", None, ["connection_error"] * 3),
        ("retry_quietly", (), "succeeded", 1, ["retry", None]),
        ("retry_unsent", (), "failed", None, ["retry"]),
        ("replace", (), "succeeded", 42, [None]),
        ("ignore", (), "cancelled", None, [None]),
        ("private", (), "succeeded", None, [None]),
        ("large", (), "succeeded", None, [None]),
        ("opaque", (), "failed", None, ["encode_error"]),
    ],
)
def test_each_ending_is_recorded(prefork, name, args, state, result, failures):
    run = prefork.ended(prefork.send(name, *args).id)
    assert (run.state, run.result, codes(run)) == (state, result, failures)


def test_a_failure_keeps_its_traceback_without_secrets(prefork):
    run = prefork.ended(prefork.send("flaky", 9).id)
    text = prefork.text(run.id)
    assert text.count("\nConnectionError: no route") == 3
    assert "hunter2" not in text + run.failure.message


@pytest.mark.parametrize(("requeue", "state"), [(True, "succeeded"), (False, "failed")])
def test_a_rejected_task_fails_unless_it_is_put_back(prefork, gate, requeue, state):
    run = prefork.ended(prefork.send("reject", gate, requeue).id)
    assert (run.state, run.attempt) == (state, 1)


@pytest.mark.parametrize(
    ("limit", "code"),
    [("soft_time_limit", "soft_time_limit_exceeded"), ("time_limit", "time_limit_exceeded")],
)
def test_a_time_limit_fails_the_task(prefork, gate, limit, code):
    run = prefork.ended(prefork.send("report", gate, **{limit: 0.5}).id)
    assert (run.state, run.failure.code, run.attempt) == ("failed", code, 1)


def test_a_task_that_the_worker_does_not_know_fails(prefork):
    run = prefork.ended(prefork.app.send_task("absent", queue=prefork.name).id)
    assert run.failure.code == "not_registered"


def test_a_killed_child_fails_a_task_that_is_not_delivered_again(prefork, gate):
    run = prefork.running(prefork.send("report", gate).id)
    os.kill(pid_at(gate), signal.SIGKILL)
    assert codes(prefork.ended(run.id)) == ["worker_lost_error"]


def test_a_task_that_exits_fails(prefork):
    assert prefork.ended(prefork.send("leave").id).state == "failed"


def test_a_redelivery_after_a_killed_child_is_attempt_2(prefork, gate):
    first = prefork.seen(prefork.send("survive", gate).id, lambda run: run.progress)
    os.kill(first.progress.current, signal.SIGKILL)
    run = prefork.ended(first.id)
    assert (run.result, codes(run)) == ("second time", ["worker_lost", None])
    assert run.ended_at < first.holder.expires_at


def test_a_redelivery_after_a_killed_worker_is_attempt_2(site, gate):
    worker = site.start_worker("--concurrency", "1")
    first = site.seen(site.send("survive", gate).id, lambda run: run.progress)
    worker.kill()
    site.start_worker("--pool", "solo", VISIBILITY="0")
    run = site.ended(first.id)
    assert (run.result, codes(run)) == ("second time", ["worker_lost", None])
    assert run.ended_at < first.holder.expires_at


def test_a_task_that_outlives_its_claim_is_still_ended(prefork, gate):
    run = prefork.running(prefork.send("report", gate).id)
    prefork.rw.reporter(run.id, attempt=1, force=True).fail("worker_lost", retryable=True)
    Path(gate).touch()
    assert prefork.ended(run.id).result == "done"


def test_retries_beyond_the_last_attempt_share_it(site):
    id = site.seen(site.send("persist", 101).id).id
    for attempt in range(1, 100):
        site.rw.reporter(id, attempt=attempt, force=True).fail("retry", retryable=True)
    site.app.tasks["persist"].apply((101,), task_id=id, retries=99)
    run = site.ended(id)
    assert (run.state, run.result, run.attempt) == ("succeeded", 101, 100)


def test_revoked_and_expired_tasks_are_cancelled(prefork, gate):
    revoked = prefork.send("report", gate)
    prefork.running(revoked.id)
    revoked.revoke(terminate=True, signal="KILL")
    expired = prefork.send("add", 1, 2, countdown=0.3, expires=0.1)
    runs = [prefork.ended(task.id) for task in (revoked, expired)]
    assert [(run.state, run.cancel_detail.reason) for run in runs] == [
        ("cancelled", "The task was revoked in Celery."),
        ("cancelled", "The task expired in Celery."),
    ]
    assert runs[0].ended_at - runs[0].cancel_detail.requested_at < runs[0].policy.cancel_grace


def test_a_cancel_terminates_a_running_task(prefork, gate):
    task = prefork.send("report", gate)
    prefork.rw.cancel(prefork.running(task.id).id)
    eventually(lambda: task.state == "REVOKED")
    eventually(lambda: is_gone(pid_at(gate)))
    assert prefork.ended(task.id).state == "cancelled"


def test_a_cancel_revokes_a_waiting_task(prefork, gate):
    task = prefork.send("touch", gate, countdown=600)
    prefork.rw.cancel(prefork.seen(task.id).id)
    with pytest.raises(TaskRevokedError):
        task.get(timeout=20)


def test_a_group_is_a_group(prefork):
    sent = group(prefork.app.tasks["add"].s(n, n) for n in range(3)).apply_async()
    assert [prefork.ended(task.id).group_id for task in sent.results] == [sent.id] * 3


def test_odd_ids_and_names_are_recorded(prefork):
    ids = ["order 17/é", "order 17/è", "x" * 200]
    for id in ids:
        prefork.send("add", 1, 2, task_id=id, shadow="a\nb" * 100)
    for id in ids:
        [run] = eventually(lambda id=id: list(prefork.rw.list(tags={"celery.id": id})))
        assert (prefork.ended(run.id).result, run.name[:3]) == (3, "a_b")


def test_other_work_with_the_tasks_id_is_left_alone(site):
    other = site.rw.create_run("other")
    assert site.app.tasks["add"].apply((1, 2), task_id=other.id).get() == 3
    site.ended(site.app.tasks["add"].apply((1, 2)).id)
    assert site.rw.get(other.id).revision == other.revision


def test_a_sent_task_waits_for_celery_alone(broker, server, tmp_path):
    with Site(broker, server, tmp_path, store_arguments=True) as site:
        with ThreadPoolExecutor() as threads:
            waiting_worker = threads.submit(site.rw.claim, wait=1)
            run = site.seen(site.send("add", "hunter2", 2, argsrepr="(<hidden>, 2)").id)
            assert waiting_worker.result() is None
        assert (run.state, run.input) == ("queued", {"args": "(<hidden>, 2)", "kwargs": "{}"})
        assert site.rw.claim() is None
        assert site.rw.claim(names="add") is None


def test_another_apps_task_of_the_same_name_is_not_published(broker, server, site, tmp_path):
    with Site(broker, server, tmp_path) as other:
        other.seen(other.send("add", 1, 2).id)
    own = site.seen(site.send("add", 1, 2).id)
    assert [run.id for run in site.rw.list()] == [own.id]


def test_eager_tasks_are_published(site):
    site.app.conf.task_always_eager = True
    flaky, opaque = site.send("flaky", 1), site.send("opaque")
    assert codes(site.ended(flaky.id)) == ["connection_error", None]
    assert site.ended(opaque.id).state == "succeeded"
    assert "the return value was not stored" in site.text(opaque.id)
    with pytest.raises(ZeroDivisionError):
        site.app.tasks["divide"].apply(task_id="raised", throw=True)
    assert site.ended("raised").failure.code == "zero_division_error"
    assert not runwatch.celery.current()


def test_a_cancel_ends_a_tasks_wait_for_its_child(site):
    @site.app.task(name="pipeline", shared=False)
    def pipeline():
        child = site.rw.create_run(parent=runwatch.celery.current())
        site.rw.cancel(child.parent_id)
        site.rw.wait(child.id)

    assert isinstance(pipeline.apply(task_id="pipeline").result, runwatch.Stopped)
    assert site.ended("pipeline").tree.counts == {"cancelled": 2}


@pytest.mark.parametrize("pool", ["threads", "solo"])
def test_pools_without_children(site, gate, pool):
    cancelled = site.send("touch", gate)
    site.rw.cancel(site.seen(cancelled.id).id)
    site.start_worker("--pool", pool)
    assert codes(site.ended(site.send("flaky", 1).id)) == ["connection_error", None]
    assert not Path(gate).exists()
    run = site.running(site.send("cooperate").id)
    site.rw.cancel(run.id)
    assert codes(site.ended(run.id)) == ["stopped"]


def test_children_that_exit_lose_no_ending(site, gate):
    tasks = [site.send("add", n, 1) for n in range(3)] + [site.send("report", gate)]
    worker = site.start_worker("--concurrency", "2", "--max-tasks-per-child", "1")
    pid_at(gate)
    eventually(lambda: all(task.ready() for task in tasks[:3]))
    worker.terminate()
    eventually(lambda: "Warm shutdown" in site.log)
    Path(gate).touch()
    assert worker.wait(30) == 0
    assert [site.rw.get(task.id).result for task in tasks] == [1, 2, 3, "done"]


def test_tasks_go_on_through_an_outage_and_the_record_catches_up(broker, start_server, tmp_path):
    server = start_server()
    with Site(broker, server, tmp_path) as site:
        server.kill()
        site.start_worker("--concurrency", "2")
        tasks = [site.send("flaky", 2)]
        assert tasks[0].get(timeout=30) == "through"
        server.start()
        assert codes(site.ended(tasks[0].id)) == ["connection_error", "connection_error", None]
        assert site.text(tasks[0].id).count("try ") == 3

        server.freeze()
        began = time.monotonic()
        tasks = [site.send("add", n, 1) for n in range(10)]
        assert [task.get(timeout=30) for task in tasks] == list(range(1, 11))
        # A single call to the frozen server would have taken longer.
        assert time.monotonic() - began < 5
        server.thaw()
        assert [site.ended(task.id).result for task in tasks] == list(range(1, 11))
        # The worker can record everything while the sender's own creates are still being retried.
        eventually(lambda: not backlog._busy)


def test_a_bad_token_costs_one_warning(site):
    worker = site.start_worker("--pool", "solo", RUNWATCH_TOKEN="rw_wrong")
    assert [site.send("add", n, 1).get(timeout=30) for n in range(3)] == [1, 2, 3]
    worker.terminate()
    assert worker.wait(30) == 0
    assert site.log.count("is not fully recorded") == 1
