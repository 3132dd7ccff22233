"""A process that stops the command of `runwatch exec` if `exec` dies before it."""

import math
import os
import subprocess
from contextlib import suppress

from runwatch.cli.views.output import remark

# The loop of `read`s ends when our end of the pipe closes, which even SIGKILL brings about. A
# shell is small, and someone who kills `python` or `runwatch` by name does not kill it too.
_SCRIPT = """
trap '' HUP INT QUIT TERM
read -r group || exit
tenths=$1
while read -r stopping; do
    tenths=0
done
kill -TERM "-$group" || exit
kill -CONT "-$group"
while [ "$tenths" -gt 0 ]; do
    sleep 0.1
    kill -0 "-$group" || exit
    tenths=$((tenths - 1))
done
kill -KILL "-$group"
"""


class Guardian:
    """Gives a process group SIGTERM at our death, and SIGKILL `kill_after` seconds later."""

    def __init__(self, kill_after: float) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._stopping = False
        try:
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", _SCRIPT, "guardian", str(math.ceil(kill_after * 10))],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={"PATH": os.pathsep.join([os.defpath, *os.get_exec_path()])},
                # Signals for our process group, and those from our terminal, must not reach it.
                start_new_session=True,
            )
        except OSError as error:
            remark(f"the command would run on if this process were killed ({error})")

    def guard(self, group: int) -> None:
        self._tell(b"%d\n" % group)

    def note_stopping(self) -> None:
        """Makes our death kill the group at once, since it has had its SIGTERM.

        A supervisor that follows its SIGTERM with SIGKILL thus reaches the command with both.
        """
        if not self._stopping:
            self._stopping = True
            self._tell(b"\n")

    def dismiss(self) -> None:
        """Ends the guardian, and leaves the group alone."""
        if self._process:
            with self._process:
                self._process.kill()

    def _tell(self, line: bytes) -> None:
        if self._process and self._process.stdin:
            with suppress(BrokenPipeError):
                self._process.stdin.write(line)
