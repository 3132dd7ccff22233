"""When a soak stops and what it leaves, with rounds that only pretend."""

from collections import Counter

import pytest

from tests.faults import soak
from tests.faults.verdict import Verdict

pytestmark = pytest.mark.slow


def pretend(backend, folder, seed, options):
    (folder / "events").touch()
    problems = ["Final: acme/main/x: it ended twice"] if seed == 13 else []
    return Verdict(problems, Counter(kill_server=10), Counter(Writes=1000))


@pytest.fixture
def run(tmp_path, capsys, program):
    program("prlimit")
    program("faketime")

    def run(*flags):
        code = soak.main(["--db", "sqlite", "--keep", str(tmp_path), *map(str, flags)], pretend)
        return code, capsys.readouterr().out

    return run


@pytest.mark.parametrize(("faults", "writes"), [(11, 1), (1, 1001)])
def test_it_goes_on_until_both_figures_are_reached(run, tmp_path, faults, writes):
    code, printed = run("--seed", 1, "--faults", faults, "--writes", writes)
    assert code == 0
    assert "| Faults | 20 | 20 |\n| ...of servers | 20 | 20 |" in printed
    assert "| Writes | 2,000 | 2,000 |" in printed
    assert list(tmp_path.iterdir()) == []


def test_a_time_takes_the_place_of_both_figures(run):
    code, printed = run("--seed", 1, "--minutes", 0)
    assert code == 0
    assert "| Rounds | 1 | 1 |" in printed


def test_a_failed_round_ends_it_and_keeps_its_history(run, tmp_path):
    code, printed = run("--seed", 12)
    (kept,) = tmp_path.iterdir()
    assert code == 1
    assert f"Final: acme/main/x: it ended twice\nIts history is in {kept}" in printed
    assert (kept / "events").exists()
    assert "| Rounds | 2 | 2 |" in printed
