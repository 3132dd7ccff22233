"""`exec` waits for its turn, and retries."""

import signal

import pytest

from runwatch import Policy
from tests.support.api import Api
from tests.support.servers import RUNWATCH, eventually

pytestmark = pytest.mark.slow


@pytest.fixture
def set_group(server, workspace):
    with Api(server.address, workspace) as api:
        yield lambda **limits: api.SetGroup(group_id="sweep", limits=limits)


def test_blocked_work_waits_says_so_and_is_kept_from_other_workers(cli, rw, set_group):
    set_group(max_parallel=1)
    with rw.track(group="sweep"):
        flags = ["--group", "sweep", "--priority", "3", "--lock", "a", "--account", "auth0|1"]
        waiting = cli.start("exec", "--id", "j", *flags, "echo", "ran")
        assert "j waits for its turn: 1 of 1 running in sweep" in waiting.stderr.readline()
        waiting.send_signal(signal.SIGSTOP)
    assert rw.claim() is None
    waiting.send_signal(signal.SIGCONT)
    assert (waiting.communicate(), waiting.returncode) == (("ran\n", ""), 0)
    job = rw.get("j")
    assert (job.priority, job.locks, job.account) == (3, ("a",), "auth0|1")


def test_a_stop_while_waiting_cancels_only_a_job_that_exec_has_created(cli, rw):
    rw.create_job(id="queued", locks="a")
    with rw.track(locks="a"):
        for id, flags, state in (("new", ["--lock", "a"], "cancelled"), ("queued", [], "queued")):
            waiting = cli.start("exec", "--id", id, *flags, "true")
            assert "a is held by" in waiting.stderr.readline()
            waiting.send_signal(signal.SIGTERM)
            assert (waiting.wait(30), rw.get(id).state) == (143, state)


def test_a_reached_budget_starts_nothing(cli, rw, set_group):
    set_group(budget_usd="1", max_parallel=1)
    with rw.track(group="sweep") as spender:
        waiting = cli.start("exec", "--group", "sweep", "echo", "ran")
        waiting.stderr.readline()
        spender.add_spend(2)
    assert (waiting.communicate()[0], waiting.returncode) == ("", 125)
    line = cli.refused("exec", "--group", "sweep", "echo", "ran", code=125)
    assert "sweep has reached its budget" in line
    assert rw.group("sweep").counts["failed"] == 3


def test_a_retry_goes_on_from_its_checkpoint_until_an_ending_that_is_not_listed(cli, rw):
    script = f"""
        case $({RUNWATCH} report checkpoint) in
            null) {RUNWATCH} report checkpoint 1; echo first; kill -TERM $$;;
            1) echo second; exit 4;;
        esac"""
    flags = ["--id", "j", "--capture", "--retry-on", "term, 75", "--retry-delay", "0"]
    ran = cli("exec", *flags, "--", "sh", "-c", script, code=4)
    assert "stopped by SIGTERM; attempt 2 of 3 follows" in ran.stderr
    job = rw.get("j")
    assert (job.state, job.attempt, job.job.exit_code) == ("failed", 2, 4)
    assert [(one.attempt, one.text) for one in rw.output("j")] == [(1, "first\n"), (2, "second\n")]


def test_no_other_worker_takes_the_job_between_retries_and_the_last_keeps_its_code(cli, rw):
    flags = ["--id", "j", "--retry-on", "75", "--max-attempts", "2", "--retry-delay", "0.3"]
    running = cli.start("exec", *flags, "--", "sh", "-c", "exit 75")
    assert "exited with code 75" in running.stderr.readline()
    running.send_signal(signal.SIGSTOP)
    assert rw.claim(wait=1) is None
    running.send_signal(signal.SIGCONT)
    assert (running.wait(30), rw.get("j").attempt, rw.get("j").job.exit_code) == (75, 2, 75)


def test_an_exec_that_is_stopped_leaves_the_job_for_another(cli, rw):
    rw.create_job(id="j", policy=Policy(max_attempts=2, retry_delay=0.2))
    flags = ["--id", "j", "--retry-on", "SIGTERM", "--"]
    polite = "trap 'exit 1' TERM; echo ready; while :; do sleep 0.05; done"
    running = cli.start("exec", *flags, "sh", "-c", polite)
    running.stdout.readline()
    running.send_signal(signal.SIGTERM)
    assert "left queued" in running.communicate()[1]
    assert (running.returncode, rw.get("j").state, rw.get("j").reserved_by) == (1, "queued", "")
    cli("exec", *flags, "true")
    assert (rw.get("j").state, rw.get("j").attempt) == ("succeeded", 2)


def test_the_same_line_goes_on_with_the_job_that_a_preempted_exec_has_left(cli, rw):
    flags = ["--id", "j", "--max-attempts", "5", "--retry-on", "SIGTERM", "--"]
    line = ["exec", *flags, "sh", "-c", "echo ready; read word"]
    running = cli.start(*line)
    running.stdout.readline()
    running.send_signal(signal.SIGTERM)
    assert running.wait(30) == 143
    cli(*line, input="go\n")
    assert (rw.get("j").state, rw.get("j").attempt) == ("succeeded", 2)


def test_a_job_with_one_attempt_is_said_to_have_no_retries(cli, rw):
    rw.create_job(id="j")
    assert "one attempt" in cli.refused("exec", "--id", "j", "--retry-on", "1", "false", code=1)


def test_remarks_that_no_one_reads_end_neither_a_wait_nor_the_retries(cli, rw):
    cli.setup = "reader, writer = os.pipe(); os.dup2(writer, 2); os.close(reader)"
    flags = ["--id", "j", "--lock", "a", "--retry-on", "1", "--retry-delay", "0"]
    with rw.track(locks="a"):
        waiting = cli.start("exec", *flags, "false")
        eventually(lambda: list(rw.list(kinds="job")))
    assert (waiting.wait(30), rw.get("j").state, rw.get("j").attempt) == (1, "failed", 3)


@pytest.mark.parametrize("cause", ["0", "SIGNOPE"])
def test_a_cause_that_is_none_is_refused_before_anything_is_created(cli, rw, cause):
    assert cause in cli.refused("exec", "--retry-on", cause, "true", code=2)
    assert not list(rw.list())
