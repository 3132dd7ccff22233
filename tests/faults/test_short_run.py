import re
import subprocess
import sys
from collections import Counter

import pytest

from tests.faults import kinds
from tests.support.programs import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

# On PostgreSQL these have a round of their own, since one round with every kind would be long.
_APART = {"fail_over_database", "switch_over_database", "restore_backup"}
_APART |= {"step_clock_forward", "step_clock_back"}
_EXERCISED = [
    *("Writes", "leases lost", "Calls with an unknown outcome", "Watches resumed"),
    *("Appends", "Ledger entries", "Webhook deliveries", "Waits of the Python client"),
    *("Operations purged", "Usage reports", "Claims wound down", "Late spends", "Stalls"),
    *("Children", "Descendants cancelled from above", "totals of trees shown"),
    *("claims handed back", "notices"),
]


@pytest.fixture
def play(tmp_path, program):
    def play(backend, names, seconds):
        for name in ["prlimit", "faketime", *{"postgres"} & {backend}]:
            program(name)
        flags = f"--db {backend} --quick --seed 1 --round {seconds} --faults 1 --writes 1".split()
        command = [sys.executable, "-m", "tests.faults.soak", *flags, "--keep", tmp_path]
        command += ["--kinds", *names]
        figures, wanted = Counter(), {*names, *_EXERCISED}
        # A short round may by chance miss something rare. A violation in any round fails at once.
        for _ in range(3):
            result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
            assert result.returncode == 0, result.stdout + result.stderr
            rows = re.findall(r"^\| (.+?) \| ([\d,]+) \|", result.stdout, re.M)
            figures += {name: int(count.replace(",", "")) for name, count in rows}
            if wanted <= figures.keys():
                break
        assert not wanted - figures.keys(), result.stdout
        assert figures["Writes"] > 300
        return figures

    return play


def test_the_guarantees_hold_through_every_kind_of_fault(backend, play):
    names = {kind.__name__ for track in kinds.tracks(backend) for kind in track}
    # The round outlasts the 10 s for which finished operations are kept, so that some are deleted.
    play(backend, names - _APART if backend == "postgres" else names, 14)


def test_they_hold_through_failovers_restores_and_steps_of_the_databases_clock(play):
    figures = play("postgres", [*_APART, "kill_worker", "reset_connections"], 1)
    assert figures["Events lost in failovers and restores"]
