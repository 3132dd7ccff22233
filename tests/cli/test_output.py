"""`logs` and `metrics`."""

import csv
import json
import math
import re

import pytest

from runwatch import Policy, Series
from runwatch.cli.views import charts, logs
from runwatch.v1 import output_service_pb2 as pb
from tests.support import bars
from tests.support.servers import eventually


@pytest.mark.slow
def test_logs_are_picked_by_stream_attempt_and_tail(cli, rw):
    rw.create_run(id="op", policy=Policy(max_attempts=2, retry_delay=0))
    first = rw.claim()
    first.write("a\nb\x1b[2J\n")
    first.log("oh", stream="stderr")
    first.fail("oom", retryable=True)
    second = rw.claim(wait=20)
    second.log("c")
    second.flush()
    whole = cli("logs", "op")
    assert whole.stdout == "a\nb\x1b[2J\noh\nc\n"
    assert "attempt 2 begins" in whole.stderr
    assert cli("logs", "op", "--attempt", "1", "--tail", "1", "--follow").stdout == "oh\n"
    assert json.loads(cli("logs", "op", "--stream", "stderr", "--json").stdout)["text"] == "oh\n"
    assert cli("logs", "op", "--stream", "stdout, stderr").stdout == whole.stdout
    cli("logs", "op", "--follow", "--timeout", "0", code=124)
    follower = cli.start("logs", "op", "--follow", "--tail", "1")
    assert follower.stdout.readline() == "c\n"
    second.log("d")
    second.succeed()
    assert (follower.communicate(), follower.returncode) == (("d\n", ""), 0)


@pytest.mark.slow
def test_a_bar_is_one_line_unless_a_pipe_reads_all(cli, rw):
    drawn = bars.bar(3000)
    with rw.track(id="op") as run:
        run.write(text := f"\x1b[33mwarning\x1b[m\n{''.join(drawn)}error\n", stream="stderr")
        run.fail("oom")
    lines = ["warning", drawn[-2].strip(), "error"]
    assert [line.strip() for line in cli("get", "op").stdout.splitlines()[-3:]] == lines
    assert cli("logs", "op", "--tail", "3").stdout.splitlines() == lines
    assert cli("logs", "op").stdout.splitlines() == text.splitlines()
    assert "".join(chunk.text for chunk in rw.output("op", tail=2)) == text.partition("\n")[2]
    terminal = cli.on_terminal("logs", "op")
    assert (terminal.finish(), bars.shown(terminal.raw)) == (0, lines)


@pytest.mark.slow
def test_a_terminal_shows_bars_in_place_and_gets_no_harmful_code(cli, rw):
    run, text = rw.reporter(rw.create_run(id="op").id), ""
    harmful = "\x1b[99A\x1b[99B\x1b]0;title\x07\x1bc\x1b[6n\x1b[?1049h\x9b"
    nested = bars.nested_bars(3, 20)
    steps = ["".join(nested[start : start + 50]) for start in range(0, len(nested), 50)]
    terminal = cli.on_terminal("logs", "op", "--follow")

    def write(more, unseen=""):
        nonlocal text
        run.write(more + unseen)
        text += more
        expected = bars.shown(f"$\n{text}", columns=80, rows=24)
        eventually(lambda: bars.shown(f"$\n{terminal.raw}", columns=80, rows=24) == expected)

    for step in (*steps, "a long answer " * 10, "that goes on " * 10, "\n"):
        write(step)
    write(bars.GCC, harmful)
    run.succeed()
    assert terminal.finish() == 0
    assert "\x1b[1;31merror: " in terminal.raw
    assert not re.search(r"[\x1b\x07\x9b\\]", re.sub(r"\x1b\[[0-9;]*[mACJK]", "", terminal.raw))
    assert "A\x1b[J" not in terminal.raw, "tmux would copy each redraw to its history"


def test_failed_work_shows_its_last_lines_or_how_to_keep_some(rw, capsys):
    with rw.track(id="op") as run:
        run.write("".join(f"{n}\n" for n in range(100)) + "x" * 5000 + "\n1%\r\x1b[31m2%\x07\n")
        run.fail("oom")
    logs.show_last_lines(rw, rw.get("op").proto, "")
    lines = capsys.readouterr().out.splitlines()
    assert lines[1:3] == ["Its last lines (runwatch logs op):", "  92"]
    assert lines[-2:] == [f"  ...{'x' * 400}", "  2%"]
    rw.reporter(rw.create_job(id="j").id).exit(1)
    logs.show_last_lines(rw, rw.get("j").proto, "")
    assert "--capture" in capsys.readouterr().out


@pytest.mark.slow
def test_metrics_are_drawn_and_exported_whole(cli, rw):
    with rw.track(id="op") as run:
        for step in range(1200):
            run.metrics({"=1+1": -1}, loss=math.nan if step == 600 else 1200 - step)
    drawn = cli("metrics", "op", "loss", "lost")
    assert drawn.stdout.startswith("loss  1 at step 1,199; min 1, max 1200, 1,200 points\n")
    assert "NaN" in drawn.stdout
    assert "no series named lost; it has =1+1, loss" in drawn.stderr
    rows = list(csv.DictReader(cli("metrics", "op", "--csv").stdout[1:].splitlines()))
    assert (len(rows), rows[0]["name"], rows[0]["value"]) == (2400, "'=1+1", "-1.0")


def drawn(*values):
    points = [pb.Point(step=step, value=value) for step, value in enumerate(values)]
    series = Series(pb.Series(name="m", points=points, total_points=len(points)))
    return [line.plain.rstrip() for line in charts.chart(series, 40)]


def test_a_curve_runs_from_corner_to_corner_whatever_its_size():
    for size in (1e-300, 1, 1.7e308):
        _, top, *_, bottom, steps = drawn(size, -size)
        assert (top[13] != " ", len(bottom), steps.split()) == (True, 40, ["step", "0", "1"])
    assert [len(drawn(*values)) for values in ([1], [2, 2], [math.nan, math.inf])] == [1, 3, 3]
