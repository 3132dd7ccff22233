"""That the benchmark still runs. Its figures at this scale mean nothing, and are not judged."""

import subprocess
import sys

import pytest

from tests.benchmarks.results import ETCD, FLOOR, RUNWATCH, Result, Target
from tests.support.programs import ROOT


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_every_row_runs_beside_its_peers(program, tmp_path):
    program("etcd"), program("postgres")
    chart = tmp_path / "chart.svg"
    command = [sys.executable, "-m", "tests.benchmarks", "--quick", "--chart", chart]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert "left out" not in run.stdout
    assert "a2a-sdk" in chart.read_text()


def test_a_result_is_judged_by_its_medians_and_names_a_missing_peer():
    result = Result("Get", "/s", {RUNWATCH: [1, 60, 70], FLOOR: [90, 100, 900]})
    assert result.judge(Target("at least", 0.7, FLOOR))[1:] == ("0.60x", "**short**")
    assert result.judge(Target("at least", 0.5, FLOOR))[1:] == ("0.60x", "met")
    assert result.judge(Target("over", 1, ETCD))[2] == "left out"
