import subprocess

import pytest

from runwatch import Client
from tests.cli.terminal import Terminal
from tests.support.servers import RUNWATCH, clean_environment


class Commands:
    """The real `runwatch`, pointed at one server and workspace."""

    def __init__(self, **variables):
        # Unbuffered output would hide a line that is not flushed.
        self.variables = {"PYTHONUNBUFFERED": "", **variables}
        self.started = []

    def __call__(self, *arguments, code=0, input=None, **variables):
        process = self.start(*arguments, stdin=subprocess.PIPE, **variables)
        stdout, stderr = process.communicate(input, timeout=60)
        assert process.returncode == code, stdout + stderr
        return subprocess.CompletedProcess(arguments, code, stdout, stderr)

    def refused(self, *arguments, code, **variables):
        """The one line that it says."""
        result = self(*arguments, code=code, **variables)
        (line,) = result.stderr.splitlines()
        assert line.startswith("runwatch: ")
        assert not result.stdout
        return line

    def start(self, *arguments, stdin=subprocess.DEVNULL, **variables):
        process = subprocess.Popen(
            [RUNWATCH, *map(str, arguments)],
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env=clean_environment(**self.variables | variables),
            start_new_session=True,
        )
        self.started.append(process)
        return process

    def on_terminal(self, *arguments):
        variables = clean_environment(**self.variables, TERM="xterm", COLUMNS="80", LINES="24")
        terminal = Terminal([RUNWATCH, *arguments], variables)
        self.started.append(terminal)
        return terminal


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
