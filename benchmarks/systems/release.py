"""Earlier code, from git, against which later features must cost nothing."""

import io
import shutil
import subprocess
import tarfile

from benchmarks.results import FIRST_DELTAS, RELEASE
from tests.support.programs import ROOT

# The first release stored every event whole. The other commit stores deltas, as today's code does.
COMMITS = {RELEASE: "b1f78da", FIRST_DELTAS: "908d6a0"}
_ENTRY_POINTS = "[runwatch.commands]\nserver = runwatch_server.cli:commands\n"


def in_this_clone(name):
    command = ["git", "cat-file", "-e", COMMITS[name]]
    return (
        shutil.which("git")
        and not subprocess.run(command, cwd=ROOT, capture_output=True).returncode
    )


def extract(name, folder):
    """Gives the PYTHONPATH under which `runwatch` is that code."""
    command = ["git", "archive", COMMITS[name], "client", "server"]
    archive = subprocess.check_output(command, cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    # The installed entry points name modules that the earlier code lacks, so these hide them.
    (metadata := folder / "client" / "runwatch-0.dist-info").mkdir()
    (metadata / "entry_points.txt").write_text(_ENTRY_POINTS)
    return f"{folder / 'client'}:{folder / 'server'}"
