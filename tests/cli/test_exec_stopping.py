"""What is kept when the command of `exec` is stopped, and how its work goes on."""

import signal
import sys

import pytest

from runwatch import Policy
from tests.cli.test_exec import is_gone
from tests.support.servers import RUNWATCH, eventually

pytestmark = pytest.mark.slow

# It prints its checkpoint, ends if it has one, and otherwise saves one on SIGTERM and exits 0.
_TRAINER = """
import signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
import runwatch
job = runwatch.current()
print(job.checkpoint)
if not job.checkpoint:
    job.add_spend(sys.argv[1])
    signal.sigwait({signal.SIGTERM})
    job.save_checkpoint(12)
    job.add_spend("0.5")
    job.artifact("model", "/models/12")
    print("saved", end="")
"""
STUBBORN = ["sh", "-c", "trap '' TERM; echo $$; exec sleep 60"]
SHORT_LEASE = "from runwatch.cli.exec import claims; claims._LEASE_SECONDS = 2"


def trainer(spend=0):
    # The shell dies of SIGTERM at once, as the scripts that start trainers do.
    return ["sh", "-c", '"$@"; exit', "sh", *bare_trainer(spend)]


def bare_trainer(spend=0):
    return [sys.executable, "-uc", _TRAINER, str(spend)]


@pytest.mark.parametrize(
    ("limit", "state"), [("--budget 1", "failed"), ("--max-runtime 2s", "timed_out")]
)
def test_what_a_command_saves_after_a_limit_is_kept(cli, rw, limit, state):
    cli(
        "exec",
        "--id",
        "j",
        "--capture",
        "--kill-after",
        "30",
        *limit.split(),
        "--",
        *trainer(2),
        code=143,
    )
    job = rw.get("j")
    assert (job.state, job.cost_usd + job.late_spend_usd) == (state, 2.5)
    assert (job.winding_down_until, [one.name for one in job.artifacts]) == (None, ["model"])
    assert "".join(chunk.text for chunk in rw.output("j")) == "None\nsaved"
    again = cli("rerun", "j", "--from-checkpoint").stdout.strip()
    assert cli("exec", "--id", again, "--", *trainer()).stdout == "12\n"


@pytest.mark.parametrize("exec_dies", [False, True])
def test_a_command_is_gone_before_its_lock_is_freed(cli, rw, exec_dies):
    rw.set_group("g", budget_usd=1)
    rw.create_job(id="j", group="g", locks="gpu", policy=Policy(cancel_grace=2))
    told = "trap 'echo told' TERM; echo $$; while :; do sleep 0.05; done"
    running = cli.start("exec", "--id", "j", "--kill-after", "60", "--", "sh", "-c", told)
    pid = int(running.stdout.readline())
    rw.create_job(id="next", locks="gpu")
    rw.create_job(id="spender", group="g")
    rw.reporter("spender").add_spend(1)
    assert running.stdout.readline() == "told\n"
    if exec_dies:
        running.kill()
    with rw.claim(ids="next", wait=30):
        assert is_gone(pid)
    assert exec_dies or "cancel_grace" in running.communicate()[1]


@pytest.mark.parametrize(("attempts", "state"), [("2", "queued"), ("1", "failed")])
def test_a_preempted_command_that_saves_and_exits_0_has_not_succeeded(cli, rw, attempts, state):
    flags = ["--id", "j", "--retry-on", "SIGTERM", "--max-attempts", attempts]
    line = ["exec", *flags, "--", *bare_trainer()]
    running = cli.start(*line)
    running.stdout.readline()
    running.send_signal(signal.SIGTERM)
    assert (running.wait(30), rw.get("j").state) == (143, state)
    assert "SIGTERM" in rw.get("j").attempts[0].failure.message
    if state == "failed":
        cli("rerun", "j", "--from-checkpoint")
    assert cli(*line).stdout == "12\n"


def test_a_preempted_exec_waits_for_the_program_behind_a_shell(cli, rw):
    line = ["exec", "--id", "j", "--retry-on", "SIGTERM", "--kill-after", "30", "--", *trainer()]
    running = cli.start(*line)
    running.stdout.readline()
    running.send_signal(signal.SIGTERM)
    assert running.wait(30) == 143
    assert cli(*line).stdout == "12\n"


@pytest.mark.parametrize("created_by_exec", [True, False])
def test_the_same_line_outlasts_a_killed_exec_but_not_a_live_one(cli, rw, created_by_exec):
    cli.setup = SHORT_LEASE
    flags = ["--max-attempts", "2", "--retry-delay", "0"] if created_by_exec else []
    if not created_by_exec:
        rw.create_job(id="j", policy=Policy(max_attempts=2, retry_delay=0))
    script = f"""
        read first || exec {RUNWATCH} report checkpoint
        {RUNWATCH} report checkpoint 12; trap '' TERM; echo $$; exec sleep 60"""
    line = ["exec", "--id", "j", "--kill-after", "60", *flags, "--", "sh", "-c", script]
    first = cli.start(*line)
    first.stdin.write("yes\n")
    first.stdin.flush()
    pid = int(first.stdout.readline())
    assert "exists and is running" in cli(*line, code=125).stderr
    first.kill()
    assert cli(*line).stdout == "12\n"
    assert (rw.get("j").state, rw.get("j").attempt, is_gone(pid)) == ("succeeded", 2, True)


@pytest.mark.parametrize(
    ("cancelled", "outer_grace", "inner_grace"),
    [("outer", "2", "60"), ("outer", "0", "60"), ("outer", "60", "0.2"), ("inner", "60", "0.2")],
)
def test_an_exec_inside_an_exec_leaves_no_process(cli, rw, cancelled, outer_grace, inner_grace):
    behind_a_shell = ["sh", "-c", '"$@"; exit', "sh", *STUBBORN]
    inner = [RUNWATCH, "exec", "--id", "inner", "--kill-after", inner_grace, "--", *behind_a_shell]
    running = cli.start("exec", "--id", "outer", "--kill-after", outer_grace, "--", *inner)
    pid = int(running.stdout.readline())
    rw.cancel(cancelled)
    running.wait(30)
    if outer_grace == "0":
        # The inner one had no time to record anything, and its guardian does the killing.
        eventually(lambda: is_gone(pid))
    else:
        assert (is_gone(pid), rw.get("inner").state) == (True, "cancelled")


def test_the_same_lines_resume_a_sweep_once_its_budget_is_raised(cli, rw):
    def line(id, *command):
        return ["exec", "--id", id, "--group", "sweep", "--", *command]

    rw.set_group("sweep", max_parallel=1, budget_usd=5)
    cli(*line("done", "true"))
    running = cli.start(*line("running", *trainer(2)))
    eventually(lambda: rw.group("sweep").cost_usd == 2)
    waiting = cli.start(*line("waiting", "echo", "ran"))
    waiting.stderr.readline()
    rw.set_group("sweep", budget_usd=1)
    assert (running.wait(30), waiting.wait(30)) == (143, 125)
    assert {rw.get(id).failure.code for id in ("running", "waiting")} == {"group_budget_reached"}
    assert "reached its budget" in cli.refused(*line("running", *trainer()), code=125)
    assert not rw.get("running").rerun_as

    rw.set_group("sweep", budget_usd=10)
    assert "choose another" in cli.refused(*line("waiting", "another"), code=125)
    assert "succeeded already" in cli.refused(*line("done", "true"), code=125)
    rw.purge(ids=rw.cancel(rw.rerun("running").id).id)
    assert cli(*line("running", *trainer())).stdout == "12\n"
    assert cli(*line("waiting", "echo", "ran")).stdout == "ran\n"
    assert not cli(*line("waiting", "echo", "ran"), code=125).stdout
    cli("wait", "--group", "sweep")


@pytest.mark.parametrize("flags", [[], ["--retry-on", "SIGKILL", "--retry-delay", "0"]])
def test_a_killed_command_is_said_to_have_had_sigkill_and_why(cli, rw, flags):
    said = cli("exec", "--id", "j", *flags, "--", "sh", "-c", "kill -9 $$", code=137).stderr
    messages = [attempt.failure.message for attempt in rw.get("j").attempts]
    assert len(said.splitlines()) == len(messages) == (3 if flags else 1)
    for message in (*said.splitlines(), *messages):
        assert "SIGKILL, usually because it ran out of memory" in message


def test_a_preempted_job_is_still_there_after_its_line_has_met_the_budget(cli, rw):
    cli.setup = SHORT_LEASE
    flags = ["--id", "j", "--group", "g", "--retry-on", "SIGTERM", "--"]
    line = ["exec", *flags, "sh", "-c", "echo ready; read word"]
    running = cli.start(*line)
    running.stdout.readline()
    rw.create_job(id="spender", group="g")
    rw.reporter("spender").add_spend(2)
    running.send_signal(signal.SIGTERM)
    running.wait(30)
    rw.set_group("g", budget_usd=1)
    assert "reached its budget" in cli.refused(*line, code=125)
    eventually(lambda: not rw.get("j").reserved_by)
    rw.set_group("g", budget_usd=10)
    cli(*line, input="go\n")
