"""No output leaves the user with a wrong idea of what has happened."""

import re
import sys

import pytest
import typer

from runwatch import Client
from runwatch.cli import app
from tests.support import processes
from tests.support.docs import blocks
from tests.support.servers import clean_environment
from tests.support.shell import run_script

pytestmark = pytest.mark.slow

NO_POSIX = """
import os, signal
del os.killpg, os.fork, os.setsid, signal.pthread_sigmask
del signal.SIGHUP, signal.SIGKILL, signal.SIGQUIT, signal.SIGTSTP, signal.SIGUSR1
"""


@pytest.mark.parametrize("page", ["README.md", "docs/cli.md"])
def test_the_nightly_example_is_right_every_night(cli, tmp_path, page):
    (example,) = (block for block in blocks(page, "sh") if "nightly" in block)
    script = re.sub(r"-- sleep .*", '-- test "$NIGHT" != 2', example)
    script = "set +e\n" + re.sub(r"^grpcurl.*", "", script, flags=re.M) + "\ntrue"
    nights = [run_script(script, tmp_path, **cli.variables, NIGHT=night) for night in "123"]
    assert ["deployed" in printed for printed in nights] == [True, False, True]


def test_creating_an_id_again_says_what_has_become_of_it(cli, rw):
    assert cli("create", "--id", "r").stderr == cli("create", "--id", "r").stderr == ""
    rw.reporter("r").start()
    assert "r exists already and is running" in cli("create", "--id", "r").stderr
    rw.reporter("r").fail("oom")
    again = cli("create", "--id", "r")
    assert again.stdout == "r\n"
    assert "r exists already and has ended as failed, oom" in again.stderr


def test_exec_says_when_a_held_job_is_due(cli, rw):
    rw.reporter(rw.create_job(id="held").id).requeue("no_capacity", after=3600)
    line = cli.refused("exec", "--id", "held", "true", code=125)
    assert re.search(r"not due until 20\S+ \(in (59m|1h)", line)
    assert "another --id" not in line


def test_the_next_step_fits_the_reason_for_queueing(cli, rw):
    job = rw.reporter(rw.create_job(id="j").id)
    for reason, step in [
        ("budget", "Raise or free the budget"),
        ("no_capacity", "Free or add a machine"),
        ("max_parallel", "Let other work finish"),
        ("volume_busy", "Let the work that uses its volume finish"),
        (None, "Start a worker for it"),
    ]:
        job.requeue(reason)
        assert f"Next      {step}" in cli("get", "j").stdout


def test_each_row_of_a_history_says_what_changed(cli, rw):
    before = rw.create_job(id="j").revision - 1
    job = rw.claim(worker="node-1")
    job.launch()
    job.machine_up("gpu", cost_per_hour="3600")
    job.start()
    job.save_checkpoint(1)
    job.artifact("weights", "s3://w")
    job.spend("0.25")
    job.machine_down()
    job.requeue("budget")
    rw.cancel("j", reason="enough")
    expected = [
        "created",
        "claimed by node-1",
        "machine gpu up at $3,600.00 an hour",
        "was starting",
        "checkpoint saved",
        "artifact weights",
        "spent $0.25",
        "machine gpu down",
        "waiting for budget",
        "cancelled: enough",
    ]
    for command in (["events", "j"], ["watch", "j", "--after", before, "--until-done"]):
        assert [row.rpartition("  ")[2] for row in cli(*command).stdout.splitlines()] == expected


def test_so_do_those_of_approvals_and_images(cli, rw):
    rw.reporter(rw.create_run(id="r").id).request_approval("wire", "Pay?", optional=True)
    cli("reject", "r", "--on-behalf-of", "finance")
    assert "wire (optional): rejected by finance" in cli("get", "r").stdout
    task = rw.reporter(rw.create_generation(id="g", image_count=2).id)
    for index in range(2):
        task.image(index, "old")
        task.renew_link(index, "new")
    rows = (cli("events", "r").stdout + cli("events", "g").stdout).splitlines()
    assert [row.rpartition("  ")[2] for row in rows] == [
        *("created", "Pay?", "wire rejected by finance"),
        *("created, 0/2 images", "1/2 images", "link of image 0 renewed"),
        *("2/2 images", "an image's link renewed"),
    ]


def test_watch_tells_of_an_outage_in_a_pipe_and_on_a_terminal(cli, start_server, workspace):
    server = start_server()
    cli.variables["RUNWATCH_ADDRESS"] = server.address
    with Client(server.address, workspace=workspace) as rw:
        rw.create_run(id="r")
    piped, terminal = cli.start("watch"), cli.on_terminal("watch")
    piped.stdout.readline()
    terminal.expect("1 queued")
    for act, notice in ((server.kill, "cannot reach the server"), (server.start, "answers again")):
        act()
        assert notice in piped.stderr.readline()
        terminal.expect(notice)


def test_waiting_for_a_group_that_does_not_exist_is_refused(cli):
    assert "no group nope" in cli.refused("watch", "--group", "nope", "--until-done", code=3)
    cli("watch", "--group", "nope", "--timeout", "0")


def test_waiting_for_a_filter_that_nothing_matches_is_remarked_on(cli, rw, caplog):
    assert "no operation matches" in cli("watch", "--name", "nope", "--until-done").stderr
    assert list(rw.as_completed(names="nope")) == []
    (warning,) = caplog.records
    assert (warning.levelname, '"nope"' in warning.message) == ("WARNING", True)


def test_help_shows_no_type_beside_an_option_that_takes_no_value(cli):
    pages = [[], ["token", "list"], *([name] for name in typer.main.get_command(app).commands)]
    started = [cli.start(*page, "--help") for page in pages]
    for process in started:
        printed, _ = process.communicate()
        assert "--help" in printed
        assert "bool" not in printed.lower()


def test_without_posix_signals_exec_and_demo_refuse_before_creating_anything(cli, rw, tmp_path):
    cli.setup = NO_POSIX
    assert "POSIX" in cli.refused("exec", "--cost-per-hour", "9", "true", code=125)
    assert "POSIX" in cli.refused("demo", code=1, TMPDIR=str(tmp_path))
    assert not list(tmp_path.iterdir())
    assert cli("list").stderr == "runwatch: no operation matches\n"


def test_a_command_that_a_daemon_starts_with_closed_streams_works(cli, rw):
    script = 'for words in "exec --id j true" "get j" "wait j"; do "$@" $words <&- >&- 2>&-; done'
    command = ["sh", "-ec", script, "sh", sys.executable, "-m", "runwatch"]
    assert processes.run(command, env=clean_environment(**cli.variables)).returncode == 0
    assert rw.get("j").state == "succeeded"
