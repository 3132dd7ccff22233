import os
import signal
import sys
from decimal import Decimal

import psutil
import pytest

from runwatch import Client, Policy
from tests.support.idle import is_idle
from tests.support.proxy import Proxy
from tests.support.servers import eventually

# It prints the process id of a grandchild that ignores SIGTERM.
FAMILY = """sh -c 'trap "" TERM; echo $$; exec sleep 60' & wait"""
# The notice of an outage comes after every limited patience has run out.
IMPATIENT = """
from runwatch._frontend import connection
from runwatch.cli import commands
from runwatch.cli.exec import attempt
connection._PATIENCE = commands.exec._PATIENCE_TO_START = 0
attempt._NOTICE_AFTER = 0.5
"""


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_input_output_arguments_and_exit_code_pass_through_with_no_shell(cli, rw):
    program = "import sys; print(input(), sys.argv[1:]); print('oh', file=sys.stderr); sys.exit(7)"
    arguments = ["$HOME; *", "--id", "--help", "--", ""]
    command = [sys.executable, "-c", program, *arguments]
    ran = cli("exec", "--id", "j", "--cost-per-hour", "36", "--", *command, input="hi", code=7)
    assert (ran.stdout, ran.stderr) == (f"hi {arguments}\n", "oh\n")
    job = rw.get("j")
    assert (job.state, job.job.exit_code, job.job.cost_per_hour) == ("failed", 7, 36)
    assert job.cost_usd > 0
    assert "HOME" not in str(job.proto)


@pytest.mark.slow
def test_the_command_gets_our_environment_as_it_was(cli, rw):
    ran = cli("exec", "printenv", "GRPC_VERBOSITY", "GREETING", GREETING="hi", code=1)
    assert ran.stdout.split() == [*filter(None, [os.environ.get("GRPC_VERBOSITY")]), "hi"]
    assert [job.name for job in rw.list()] == ["printenv"]


@pytest.mark.slow
def test_a_cancel_ends_the_whole_process_group(cli, rw):
    running = cli.start("exec", "--id", "j", "--kill-after", "0.2", "--", "sh", "-c", FAMILY)
    grandchild = int(running.stdout.readline())
    rw.cancel("j", reason="wrong data")
    assert running.wait(30) == 143
    assert "wrong data" in running.stderr.read()
    eventually(lambda: is_gone(grandchild))
    assert (rw.get("j").state, rw.get("j").job.exit_code) == ("cancelled", 143)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("limit", "code"),
    [("--max-runtime 2s", "max_runtime"), ("--cost-per-hour 3600 --budget 2", "budget_reached")],
)
def test_a_limit_ends_the_whole_process_group(cli, rw, limit, code):
    flags = ["--id", "j", "--kill-after", "0.2", *limit.split()]
    ran = cli("exec", *flags, "--", "sh", "-c", FAMILY, code=143)
    killed, stopped = ran.stderr.splitlines()
    assert "--kill-after" in killed
    assert code in stopped
    assert is_gone(int(ran.stdout))
    assert rw.get("j").failure.code == code


@pytest.mark.slow
def test_a_command_that_leaves_politely_when_cancelled_has_not_succeeded(cli, rw):
    polite = "trap 'exit 0' TERM; echo ready; while :; do sleep 0.1; done"
    running = cli.start("exec", "--id", "j", "--", "sh", "-c", polite)
    running.stdout.readline()
    rw.cancel("j")
    assert running.wait(30) == 143
    assert rw.get("j").state == "cancelled"


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--capture"]])
def test_the_command_is_stopped_when_exec_is_killed(cli, tmp_path, flags):
    script = f"trap 'touch {tmp_path}/told' TERM; {FAMILY}"
    running = cli.start("exec", *flags, "--kill-after", "0.5", "--", "sh", "-c", script)
    running.stdout.readline()
    eventually(lambda: is_idle(running))
    family = psutil.Process(running.pid).children(recursive=True)
    # A supervisor kills the whole process group of `exec`.
    os.killpg(running.pid, signal.SIGKILL)
    eventually(lambda: all(is_gone(process.pid) for process in family))
    assert (tmp_path / "told").exists()


@pytest.mark.slow
def test_an_exec_that_ends_leaves_only_what_its_command_has_left(cli):
    running = cli.start("exec", "--", "sh", "-c", "sleep 60 & echo $!; read line")
    left = psutil.Process(int(running.stdout.readline()))
    children = psutil.Process(running.pid).children()
    running.stdin.close()
    running.wait(30)
    assert not any(child.is_running() for child in children)
    assert not is_gone(left.pid)
    left.kill()


@pytest.mark.slow
def test_a_signal_is_passed_on(cli, rw):
    running = cli.start("exec", "--id", "j", "--", "sh", "-c", "echo ready; exec sleep 60")
    running.stdout.readline()
    running.send_signal(signal.SIGTERM)
    assert running.wait(30) == 143
    assert (rw.get("j").state, rw.get("j").job.exit_code) == ("failed", 143)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets kill name a thread")
def test_a_signal_that_another_thread_takes_is_passed_on(cli):
    running = cli.start("exec", "--", "sh", "-c", "echo ready; exec sleep 60")
    running.stdout.readline()
    eventually(lambda: is_idle(running))
    threads = {thread.id for thread in psutil.Process(running.pid).threads()}
    os.kill(min(threads - {running.pid}), signal.SIGTERM)
    assert running.wait(15) == 143


@pytest.mark.slow
def test_the_command_can_read_the_terminal_and_ctrl_c_cancels(cli, rw):
    terminal = cli.on_terminal("exec", "--", "sh", "-c", 'read line; echo "got $line"; read line')
    terminal.type("hello\n")
    terminal.expect("got hello")
    terminal.type("\x03")
    assert terminal.finish() == 130
    (job,) = rw.list()
    assert job.id in terminal.text
    assert job.state == "cancelled"


@pytest.mark.slow
@pytest.mark.parametrize(("name", "code"), [("missing", 127), (".", 126)])
def test_a_command_that_cannot_run_fails_its_job(cli, rw, tmp_path, name, code):
    assert str(tmp_path) in cli.refused("exec", "--id", "j", "--", tmp_path / name, code=code)
    assert rw.get("j").failure.code == "cannot_run"


@pytest.mark.slow
def test_a_queued_job_is_taken_and_no_job_runs_twice(cli, rw):
    rw.create_job("train", id="j", policy=Policy(budget_usd=5))
    assert "--id" in cli.refused("exec", "--id", "j", "--budget", "9", "echo", "ran", code=125)
    assert cli("exec", "--id", "j", "echo", "ran").stdout == "ran\n"
    assert "succeeded" in cli.refused("exec", "--id", "j", "echo", "ran", code=125)
    assert rw.get("j").policy.budget_usd == Decimal(5)


TRAINER = """
import sys, runwatch
job = runwatch.current()
print("ready", flush=True)
sys.stdin.read()
for step in range(1, 501):
    job.save_checkpoint({"step": step})
    job.add_spend("0.01")
job.artifact("model", "https://example.com/model")
print(job.checkpoint["step"], flush=True)
"""


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_checkpoints_and_spend_hold_up_no_command_in_an_outage(cli, start_server, workspace, fault):
    server = start_server()
    flags = ["--id", "j", "--address", server.address]
    running = cli.start("exec", *flags, "--", sys.executable, "-c", TRAINER)
    running.stdout.readline()
    getattr(server, fault)()
    running.stdin.close()
    assert running.stdout.readline() == "500\n"
    assert "the work goes on" in running.stderr.readline()
    server.start() if fault == "kill" else server.thaw()
    assert running.wait(60) == 0
    with Client(server.address, workspace=workspace) as rw:
        job = rw.get("j")
        assert (job.state, job.cost_usd, len(job.artifacts)) == ("succeeded", 5, 1)
        rw.rerun("j", from_checkpoint=True)
        with rw.claim() as rerun:
            assert rerun.checkpoint == {"step": 500}


@pytest.mark.slow
def test_an_exit_during_an_outage_is_recorded_when_the_server_is_back(cli, start_server, workspace):
    server = start_server()
    cli.setup = IMPATIENT
    command = ["sh", "-c", "echo $$; read line; exit 3"]
    flags = ["--id", "j", "--address", server.address]
    running = cli.start("exec", *flags, "--", *command)
    pid = int(running.stdout.readline())
    server.kill()
    running.stdin.close()
    eventually(lambda: is_gone(pid))
    assert "waiting for the server" in running.stderr.readline()
    server.start()
    assert running.wait(60) == 3
    with Client(server.address, workspace=workspace) as rw:
        assert rw.get("j").job.exit_code == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "flags"), [(signal.SIGINT, []), (signal.SIGTERM, ["--retry-on", "SIGTERM"])]
)
def test_one_signal_ends_the_wait_for_the_server(cli, server, number, flags):
    cli.setup = IMPATIENT
    with Proxy(server.port) as proxy:
        command = ["sh", "-c", "echo ready; read line"]
        running = cli.start("exec", "--id", "j", "--address", proxy.address, *flags, "--", *command)
        running.stdout.readline()
    running.stdin.close()
    assert "waiting for the server" in running.stderr.readline()
    running.send_signal(number)
    assert running.wait(30) == 128 + number
    assert "the ending of j was not recorded" in running.stderr.read()
