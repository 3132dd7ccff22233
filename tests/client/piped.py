"""A Python program with pipes for its standard streams, started as a cheap fork where it can be."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from tests.support import processes

# A fork's standard output was set up for another file. Unbuffered, it would hide a missing flush.
_MAIN = """
import sys
sys.stdout = open(1, "w", closefd=False)
from runwatch.cli import main
main()
"""


def runwatch_command(setup=""):
    """The `runwatch` command, after Python code that can, for instance, shorten a period."""
    return [sys.executable, "-c", f"{setup}\n{_MAIN}"]


class Piped:
    """The part of `subprocess.Popen` with three text pipes that the tests use."""

    def __init__(self, command, environment):
        their_input, ours = os.pipe()
        outputs = os.pipe(), os.pipe()
        self.stdin = os.fdopen(ours, "w")
        self.stdout, self.stderr = (os.fdopen(reading) for reading, _ in outputs)
        with (
            open(their_input) as stdin,
            open(outputs[0][1], "w") as stdout,
            open(outputs[1][1], "w") as stderr,
        ):
            self._process = processes.start(
                command, stdin=stdin, stdout=stdout, stderr=stderr, env=environment
            )

    def __getattr__(self, name):
        return getattr(self._process, name)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self.wait()
        for pipe in (self.stdin, self.stdout, self.stderr):
            pipe.close()

    def communicate(self, input=None, timeout=60):
        with ThreadPoolExecutor(2) as readers:
            outputs = [readers.submit(pipe.read) for pipe in (self.stdout, self.stderr)]
            try:
                with suppress(BrokenPipeError), self.stdin:
                    self.stdin.write(input or "")
                self.wait(timeout)
            finally:
                self.kill()
        return tuple(output.result() for output in outputs)
