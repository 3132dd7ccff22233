"""That the benchmark still runs. `.ci/run` tries every row, and judges no figure either."""

import subprocess
import sys

import pytest

from benchmarks.lab import not_installed
from benchmarks.results import ETCD, FLOOR, RUNWATCH, Result, Target
from benchmarks.rows import ROWS, TOPICS, picked
from tests.support.programs import ROOT, require_extra


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_the_headline_rows_run_beside_their_peers(program, tmp_path):
    program("etcd"), program("postgres"), require_extra("a2a", "bench")
    chart = tmp_path / "chart.svg"
    rows = ["get", "report", "client", "wake"]
    command = [sys.executable, "-m", "benchmarks", "--quick", "--chart", chart, "--only", *rows]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert ("left out" in run.stdout) == bool(not_installed())
    assert "a2a-sdk" in chart.read_text()


def test_a_topic_stands_for_its_rows_and_no_row_runs_twice():
    assert picked(["get", "tasks", "result"]) == [
        "get",
        "worker-postgres",
        "wal-postgres",
        "result",
        "result-postgres",
    ]
    assert not TOPICS.keys() & ROWS.keys()


def test_a_result_is_judged_by_its_medians_and_names_a_missing_peer():
    result = Result("Get", "/s", {RUNWATCH: [1, 60, 70], FLOOR: [90, 100, 900]})
    assert result.judge(Target("at least", 0.7, FLOOR))[1:] == ("0.60x", "**short**")
    assert result.judge(Target("at least", 0.5, FLOOR))[1:] == ("0.60x", "met")
    assert result.judge(Target("at most", 0.5, FLOOR, plus=9))[1:] == ("60/s of 59/s", "**short**")
    assert result.judge(Target("at most", 0.5, FLOOR, plus=10))[2] == "met"
    assert result.judge(Target("at least", 1, ETCD))[2] == "left out"
