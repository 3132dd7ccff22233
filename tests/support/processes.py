"""Starts `runwatch` and other Python programs cheaply, as forks of a process that has the imports.

Importing the server takes over a second, and a fork takes milliseconds. A fork is a real process,
with its own environment, folder, streams, signals and exit code. Use `subprocess` instead where a
test is about what gets imported, needs a terminal, or needs processes with different hash seeds.
"""

import atexit
import contextlib
import functools
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from multiprocessing import Pipe
from pathlib import Path

RUNWATCH = str(Path(sys.executable).with_name("runwatch"))

# Python and gRPC read these variables as they load, which for a fork has already happened.
_READ_ON_LOADING = ("PYTHON", "GRPC_", "PROTOCOL_BUFFERS_", "LANG", "LC_", "TZ")
_starting = threading.Lock()


def start(command, *, stdin=None, stdout, stderr, env=None, cwd=None):
    """Like `subprocess.Popen`, with open files as streams. It forks if the command allows that."""
    env = dict(os.environ if env is None else env)
    command = [str(word) for word in command]
    with open(os.devnull) as nothing:
        stdin = stdin or nothing
        if _can_fork(command, env):
            return Fork(command, env, cwd or ".", (stdin, stdout, stderr))
        return subprocess.Popen(
            command, stdin=stdin, stdout=stdout, stderr=stderr, env=env, cwd=cwd
        )


def run(command, *, input="", env=None, cwd=None, timeout=60):
    """Like `subprocess.run` with `capture_output` and `text`. It forks if the command allows."""
    with _text_file(input) as stdin, _text_file() as stdout, _text_file() as stderr:
        process = start(command, stdin=stdin, stdout=stdout, stderr=stderr, env=env, cwd=cwd)
        try:
            process.wait(timeout)
        finally:
            process.kill()
            process.wait()
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(
            command, process.returncode, stdout.read(), stderr.read()
        )


class Fork:
    """A child of the fork server, with the methods of `subprocess.Popen` that need no pipes."""

    def __init__(self, command, env, cwd, streams):
        self.args, self.returncode = command, None
        self._reading = threading.Lock()
        self._status, status_pipe = Pipe(duplex=False)
        arguments = command if command[0] == RUNWATCH else command[1:]
        request = json.dumps([arguments, env, os.path.abspath(cwd)], default=os.fspath)
        with status_pipe, _text_file(request) as command_file, _starting:
            files = (status_pipe, command_file, *streams)
            socket.send_fds(_fork_server(), [b"."], [file.fileno() for file in files])
        self.pid = self._read_number()

    def poll(self):
        return self._wait(0)

    def wait(self, timeout=None):
        if self._wait(timeout) is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def _wait(self, timeout):
        if self.returncode is None and self._status.poll(timeout):
            with self._reading:
                if self.returncode is None:
                    self.returncode = self._read_number()
        return self.returncode

    def _read_number(self):
        try:
            return self._status.recv()
        except EOFError:
            raise RuntimeError("the fork server has ended; its standard error says why") from None


def _can_fork(command, env):
    program, first = [*command, "-"][:2]
    is_python = program == sys.executable and (first in ("-c", "-m") or not first.startswith("-"))
    return (program == RUNWATCH or is_python) and _loading(env) == _loading(_first_environment())


def _loading(env):
    return {name: value for name, value in env.items() if name.startswith(_READ_ON_LOADING)}


@functools.cache
def _first_environment():
    return dict(os.environ)


@functools.cache
def _fork_server():
    """Starts the fork server, and gives the socket that takes its requests."""
    ours, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-m", "tests.support.fork_server"],
            stdin=theirs,
            stdout=subprocess.DEVNULL,
            cwd=Path(__file__).parents[2],
            env=_first_environment(),
        )
    atexit.register(process.wait)
    atexit.register(ours.close)
    return ours


def _text_file(text=""):
    file = tempfile.TemporaryFile("w+")  # noqa: SIM115 (the caller closes it)
    file.write(text)
    file.seek(0)
    return file
