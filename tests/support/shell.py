"""Runs the manual's shell examples in a folder of the test's own."""

import os
import subprocess
from pathlib import Path

from tests.support.servers import RUNWATCH, clean_environment


def run_script(script, folder, *programs, **variables):
    """`programs` are the paths of those that the script needs besides `runwatch`."""
    folders = [str(Path(program).resolve().parent) for program in programs]
    path = os.pathsep.join([str(Path(RUNWATCH).parent), *folders, os.environ["PATH"]])
    result = subprocess.run(
        ["bash", "-ec", script],
        cwd=folder,
        env=clean_environment(PATH=path, **variables),
        capture_output=True,
        text=True,
        timeout=280,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout
