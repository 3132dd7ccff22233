"""The first release's code, from git, against which later features must cost nothing."""

import io
import shutil
import subprocess
import tarfile

from tests.support.programs import ROOT

_COMMIT = "b1f78da"


def in_this_clone():
    command = ["git", "cat-file", "-e", _COMMIT]
    return (
        shutil.which("git")
        and not subprocess.run(command, cwd=ROOT, capture_output=True).returncode
    )


def extract(folder):
    """Gives the PYTHONPATH under which `runwatch` is that release."""
    archive = subprocess.check_output(["git", "archive", _COMMIT, "client", "server"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return f"{folder / 'client'}:{folder / 'server'}"
