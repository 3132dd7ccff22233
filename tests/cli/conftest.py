import subprocess

import pytest

from runwatch import Client
from tests.cli.terminal import Terminal
from tests.client.piped import Piped, runwatch_command
from tests.support.servers import RUNWATCH, clean_environment


class Commands:
    """Runs `runwatch` in processes of its own, pointed at one server and workspace.

    `setup` is Python code that runs first in each, for instance to shorten a period.
    """

    def __init__(self, **variables):
        self.variables, self.setup, self.started = variables, "", []

    def __call__(self, *arguments, code=0, input=None, **variables):
        process = self.start(*arguments, **variables)
        stdout, stderr = process.communicate(input)
        assert process.returncode == code, stdout + stderr
        return subprocess.CompletedProcess(arguments, code, stdout, stderr)

    def refused(self, *arguments, code, **variables):
        """The one line that it says."""
        result = self(*arguments, code=code, **variables)
        (line,) = result.stderr.splitlines()
        assert line.startswith("runwatch: ")
        assert not result.stdout
        return line

    def start(self, *arguments, **variables):
        # A test of Python's own variables needs the real executable, which reads them as it starts.
        fresh = any(name.startswith("PYTHON") for name in variables)
        program = [RUNWATCH] if fresh else self._program("os.setsid()")
        environment = clean_environment(**self.variables | variables)
        self.started.append(Piped([*program, *arguments], environment))
        return self.started[-1]

    def on_terminal(self, *arguments):
        variables = clean_environment(**self.variables, TERM="xterm", COLUMNS="80", LINES="24")
        self.started.append(
            Terminal([*self._program("os.login_tty(os.dup(0))"), *arguments], variables)
        )
        return self.started[-1]

    def _program(self, new_session):
        return runwatch_command(f"import os; {new_session}\n{self.setup}")


@pytest.fixture
def cli(server, workspace):
    commands = Commands(RUNWATCH_ADDRESS=server.address, RUNWATCH_WORKSPACE=workspace)
    yield commands
    for process in commands.started:
        with process:
            process.kill()


@pytest.fixture
def rw(server, workspace):
    with Client(server.address, workspace=workspace) as client:
        yield client
