import re
import subprocess
import sys

import pytest

from tests.faults import injection
from tests.support.programs import ROOT


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_the_guarantees_hold_through_every_kind_of_fault(backend, tmp_path, program):
    program("prlimit")
    if backend == "postgres":
        program("postgres")
    flags = f"--db {backend} --seed 1 --round 20 --faults 1 --writes 1".split()
    command = [sys.executable, "-m", "tests.faults.soak", *flags, "--keep", tmp_path]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr

    rows = re.findall(r"^\| (.+?) \| ([\d,]+) \|", result.stdout, re.M)
    figures = {name: int(count.replace(",", "")) for name, count in rows}
    for track in injection.tracks(backend):
        for fault in track:
            assert figures[f"fault: {fault.__name__.replace('_', ' ')}"]
    assert figures["writes"] > 300
    for exercised in ("leases lost", "calls with an unknown outcome", "watches resumed"):
        assert figures[exercised], result.stdout
