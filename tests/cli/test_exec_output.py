"""What the command of `exec` writes and reports."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import runwatch
from runwatch._api.current_job import CurrentJob
from runwatch._transport.threads import THREADS, drive
from runwatch._worker.backlog import Backlog
from runwatch.cli.exec import report_server
from tests.support.servers import RUNWATCH, eventually

pytestmark = pytest.mark.slow


def text(rw, stream=None, id="j"):
    return "".join(chunk.text for chunk in rw.output(id, streams=stream))


def test_output_is_kept_only_with_the_flag_and_passes_either_way(cli, rw):
    script = r"printf 'a\0\342\202'; sleep 0.05; printf '\254\n'; echo $RUNWATCH_ID >&2; exit 3"
    for id, flags in (("j", ["--capture"]), ("plain", [])):
        ran = cli("exec", "--id", id, *flags, "--", "sh", "-c", script, code=3)
        assert (ran.stdout, ran.stderr) == ("a\0€\n", f"{id}\n")
    assert (text(rw, "stdout"), text(rw, "stderr")) == ("a\0€\n", "j\n")
    assert "exec --capture" in cli("logs", "plain").stderr


def test_on_a_terminal_the_command_has_one_too(cli, rw):
    script = r"[ -t 1 -a -t 2 ] && printf '\33[31m1%%\r2%%\33[0m\377\n'; read x; echo got $x >&2"
    terminal = cli.on_terminal("exec", "--id", "j", "--capture", "--", "sh", "-c", script)
    terminal.expect("2%")
    terminal.type("hello\n")
    assert terminal.finish() == 0
    assert "\x1b[31m1%\r2%\x1b[0m\ufffd\r\n" in terminal.raw
    assert text(rw, "stdout") == "\x1b[31m1%\r2%\x1b[0m\\xff\ngot hello\n"


def test_two_streams_that_go_to_one_place_keep_their_order(cli, rw):
    cli.setup = "os.dup2(1, 2)"
    script = "for n in $(seq 500); do echo out $n; echo err $n > /dev/stderr; done"
    ran = cli("exec", "--id", "j", "--capture", "--", "sh", "-c", script)
    written = "".join(f"out {n}\nerr {n}\n" for n in range(1, 501))
    assert (ran.stdout, text(rw, "stdout"), text(rw, "stderr")) == (written, written, "")


def test_what_python_prints_arrives_at_once_and_outlasts_a_cancel(cli, rw):
    cli.setup = "os.environ.pop('PYTHONUNBUFFERED', None)"
    program = "print('epoch 1'); input()"
    running = cli.start("exec", "--id", "j", "--capture", "--", sys.executable, "-c", program)
    eventually(lambda: list(rw.list(ids="j")) and text(rw) == "epoch 1\n")
    rw.cancel("j")
    assert (running.wait(30), running.stdout.read(), text(rw)) == (143, "epoch 1\n", "epoch 1\n")


@pytest.mark.parametrize(
    ("flag", "setup", "by_line"),
    [
        ("--stall-timeout=1h", "", False),
        ("--stall-timeout=1h", "os.dup2(1, 2)", True),
        ("--capture", "", True),
    ],
)
def test_python_sends_lines_only_to_a_log_and_keeps_the_users_setup(
    cli, tmp_path, flag, setup, by_line
):
    (tmp_path / "sitecustomize.py").write_text("whose = 'mine'")
    cli.setup = f"os.environ['PYTHONPATH'] = {str(tmp_path)!r}; {setup}"
    program = "import sitecustomize as s, sys; print(s.whose, sys.stdout.line_buffering)"
    script = '[ -p /dev/stdout ] && PYTHONUNBUFFERED= "$0" -c "$1"'
    ran = cli("exec", flag, "--", "sh", "-c", script, sys.executable, program)
    assert ran.stdout == f"mine {by_line}\n"


def test_signals_cut_no_large_write_of_python_short(cli):
    cli.setup = "os.environ.pop('PYTHONUNBUFFERED', None)"
    program = """if True:
        import signal
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
        print("line\\n" * 1_000_000, end="")
        signal.setitimer(signal.ITIMER_REAL, 0)
    """
    ran = cli("exec", "--capture", "--", sys.executable, "-c", program)
    assert (len(ran.stdout), ran.stderr) == (5_000_000, "")


def test_a_command_that_prints_without_end_stops_when_its_reader_leaves(cli, rw):
    running = cli.start("exec", "--id", "j", "--capture", "--", "yes")
    assert running.stdout.read(1_000_000) == "y\n" * 500_000
    running.stdout.close()
    assert running.wait(30) == 141
    assert text(rw).startswith("y\n" * 500_000)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="only Linux has this device")
def test_output_that_cannot_be_written_is_no_success(cli, rw):
    cli.setup = "os.dup2(os.open('/dev/full', os.O_WRONLY), 1)"
    line = cli.refused("exec", "--id", "j", "--capture", "--", "echo", "dump", code=3)
    assert line.endswith("stdout was not written: No space left on device")
    assert (rw.get("j").failure.code, text(rw)) == ("output_lost", "dump\n")


def test_a_script_reports_values_that_begin_with_a_hyphen(cli, rw):
    script = "$0 report checkpoint -1; $0 report checkpoint; $0 report progress 1 2 '- the end'"
    assert cli("exec", "--id", "j", "--", "sh", "-ec", script, RUNWATCH).stdout == "-1\n"
    assert rw.get("j").progress.message == "- the end"


def test_a_process_that_is_left_behind_neither_holds_up_exec_nor_reports(cli, rw, tmp_path):
    orphan = f"read x <&3; {RUNWATCH} report add-spend 1 2> {tmp_path}/said"
    script = f"exec 3<&0; ({orphan}) & echo bye"
    running = cli.start("exec", "--id", "j", "--capture", "--", "sh", "-c", script)
    assert running.wait(30) == 0
    running.stdin.close()
    said = tmp_path / "said"
    eventually(lambda: said.exists() and "takes no more reports" in said.read_text())
    assert (text(rw), rw.get("j").cost_usd) == ("bye\n", 0)


def test_a_program_reports_through_its_socket_and_never_gets_the_claim_token(cli, rw, workspace):
    program = f"""if True:
        import os, runwatch
        job = runwatch.current()
        assert (job.id, job.checkpoint) == ("j", None)
        assert not any("{workspace}/" in value for value in os.environ.values())
        job.save_checkpoint(dict(epoch=1))
        assert job.checkpoint == dict(epoch=1)
        job.add_spend("0.25"), job.add_spend("0.25"), job.spend(2, key="disk")
        try:
            job.add_spend("-1")
        except runwatch.InvalidField as error:
            print(error)
        for step in range(3000):
            job.metrics(loss=step)
            job.progress(step + 1, 3000)
        os._exit(0)
    """
    ran = cli("exec", "--id", "j", "--", sys.executable, "-uc", program)
    assert "must not be negative" in ran.stdout
    job, loss = rw.get("j"), rw.metrics("j", max_points=None)["loss"]
    assert (job.cost_usd, job.progress.current) == (2.5, 3000)
    assert [(one.step, one.value) for one in loss.points] == [(n, n) for n in range(3000)]


def test_a_program_has_its_input_and_attempt_and_leaves_a_result_and_artifacts(cli, rw):
    program = """if True:
        import pathlib, sys, runwatch
        job = runwatch.current()
        job.result = {"attempt": job.attempt, "lr": job.input["lr"]}
        job.metrics(loss=1, accuracy=1)
        if job.attempt == 1:
            sys.exit(75)
        job.result["loss"] = float("nan")
        job.artifact("model", pathlib.Path("/models/1"), size_bytes=3)
    """
    flags = ["--id", "j", "--input", '{"lr": 0.5}', "--retry-on", "75", "--retry-delay", "0"]
    script = '"$0" report metrics accuracy=1 loss=1; exec "$@"'
    cli("exec", *flags, "--", "sh", "-c", script, RUNWATCH, sys.executable, "-c", program)
    job, loss = rw.get("j"), rw.metrics("j")["loss"]
    assert [(one.step, one.attempt) for one in loss.points] == [(0, 1), (1, 1), (2, 2), (3, 2)]
    assert job.result == {"attempt": 2, "lr": 0.5, "loss": "NaN"}
    assert [(one.url, one.size_bytes) for one in job.artifacts] == [("/models/1", 3)]


def test_the_current_job_refuses_what_it_could_not_record():
    job = CurrentJob("", "")
    for name in ("results", "progress", "input", "checkpoint"):
        with pytest.raises(AttributeError, match=name):
            setattr(job, name, 1)
    assert not hasattr(job, "results")
    with pytest.raises(runwatch.InvalidField):
        job.result = object()
    with pytest.raises(runwatch.LimitExceeded):
        job.result = "x" * 2**21
    job.result = {"loss": 1}
    job.artifact("model", "/models/1")
    assert (job.result, job.input, job.attempt) == ({"loss": 1}, None, 1)


def test_outside_exec_a_program_runs_on_and_a_script_is_told(cli):
    job = runwatch.current()
    job.save_checkpoint(1)
    job.metrics(loss=1)
    assert (bool(job), job.id, job.checkpoint) == (False, "", None)
    assert "only within" in cli.refused("report", "progress", "1", code=2)
    nowhere = {"RUNWATCH_SOCKET": "/dev/null"}
    assert "loss=0.31" in cli.refused("report", "metrics", "loss=low", code=2, **nowhere)
    assert "not JSON" in cli.refused("report", "checkpoint", "{", code=2, **nowhere)
    twice = '{"a": 1, "a": 2}'
    assert "more than once" in cli.refused(
        "report", "checkpoint", "-", code=2, input=twice, **nowhere
    )


def test_exec_reads_only_so_many_reports_while_the_server_is_away(rw, server, monkeypatch):
    monkeypatch.setattr(report_server, "_MOST_MESSAGES", 2)
    read, answer = [], report_server.ReportServer._answer
    monkeypatch.setattr(
        report_server.ReportServer, "_answer", lambda *call: read.append(1) or answer(*call)
    )
    with rw.track(id="j", kind="job") as job, ThreadPoolExecutor(6) as threads:
        reports = report_server.ReportServer(job, kept := Backlog(job._state.caller))
        server.freeze()
        try:
            spent = threads.map(CurrentJob(reports.path, "j").add_spend, "111111")
            eventually(lambda: len(reports._threads) == 6 and len(read) >= 2)
            assert len(read) == 2
        finally:
            server.thaw()
        list(spent)
        reports.close()
        drive(kept.drain(THREADS))
    assert rw.get("j").cost_usd == 6
