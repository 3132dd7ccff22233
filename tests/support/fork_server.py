"""A process that imports Runwatch once, and forks a copy of itself for each program asked of it.

`processes.py` starts it with a socket as its standard input. Unlike multiprocessing's fork server,
it does not import the caller's main module again, and its children run their exit handlers.
"""

import atexit
import contextlib
import functools
import gc
import importlib
import json
import os
import pkgutil
import runpy
import select
import signal
import socket
import sys
import tempfile
import types
from multiprocessing.connection import Connection

import typer

# It has the exit code of a `runwatch` command, once that has ended.
_exit_codes = []


def preload():
    """Imports what a server or a command needs. Nothing here may start a thread or use gRPC."""
    for name in ("runwatch.cli", "runwatch_server"):
        package = importlib.import_module(name)
        for module in pkgutil.walk_packages(package.__path__, f"{name}."):
            importlib.import_module(module.name)
    importlib.import_module("sqlalchemy.dialects.postgresql.psycopg")
    connect = sys.modules["runwatch_server.drivers.connect"]
    # Making one database loads what SQLAlchemy and Alembic leave until their first use.
    with (
        tempfile.TemporaryDirectory() as folder,
        connect.connect(f"{folder}/runwatch.db", create=True) as database,
    ):
        connect.migrate(database)
    # Typer takes longer to build the commands, and to load what parses them, than most take to run.
    typer.main.get_command = functools.cache(typer.main.get_command)
    root = typer.main.get_command(sys.modules["runwatch.cli"].app)
    root.commands["list"].make_context("list", ["--limit", "1"])
    # A collection in a child would otherwise copy every page that it shares with this process.
    gc.collect()
    gc.freeze()


def serve():
    """Forks for each request. Returns only in a child, with the files of that child's request.

    A request is five descriptors: a pipe for the child's pid and later its exit code, a file with
    its command, and its three standard streams.
    """
    requests = socket.socket(fileno=os.dup(0))
    wakeups, waker = socket.socketpair()
    waker.setblocking(False)
    signal.set_wakeup_fd(waker.fileno())
    # A Ctrl-C at the terminal is left to the tests, which need this process to clean up.
    for number in (signal.SIGCHLD, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    status_pipes = {}
    with requests, wakeups, waker:
        while True:
            if wakeups in select.select([requests, wakeups], [], [])[0]:
                wakeups.recv(4096)
                _reap(status_pipes)
                continue
            if not (descriptors := socket.recv_fds(requests, 1, 5)[1]):
                # The tests have ended or were killed, and nothing of theirs should outlive them.
                for pid in status_pipes:
                    os.kill(pid, signal.SIGKILL)
                os._exit(0)
            status_pipe, files = Connection(descriptors[0]), descriptors[1:]
            if (pid := os.fork()) == 0:
                signal.set_wakeup_fd(-1)
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                signal.signal(signal.SIGINT, signal.default_int_handler)
                for pipe in (status_pipe, *status_pipes.values()):
                    pipe.close()
                return files
            status_pipes[pid] = status_pipe
            _tell(status_pipe, pid)
            _close(*files)


def become(command_file, *streams):
    """Runs the command in this process, as `python ARGUMENTS` would."""
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
    _close(*streams)
    with open(command_file) as file:
        arguments, environment, folder = json.load(file)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    match arguments:
        case ["-c", code, *rest]:
            sys.argv, sys.path[0] = ["-c", *rest], ""
            main = sys.modules["__main__"] = types.ModuleType("__main__")
            exec(code, vars(main))
        case ["-m", module, *rest]:
            sys.argv, sys.path[0] = [module, *rest], folder
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case [script, *_]:
            sys.argv, sys.path[0] = arguments, os.path.dirname(os.path.abspath(script))
            try:
                runpy.run_path(script, run_name="__main__")
            except SystemExit as end:
                if os.path.basename(script) == "runwatch" and isinstance(end.code, int):
                    _exit_codes.append(end.code)
                raise


def _skip_teardown():
    """Runs last at exit. Freeing every module would copy all the pages that are still shared."""
    for code in _exit_codes:
        with contextlib.suppress(OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(code)


def _reap(status_pipes):
    for pid in list(status_pipes):
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            with status_pipes.pop(pid) as pipe:
                _tell(pipe, os.waitstatus_to_exitcode(status))


def _tell(pipe, number):
    with contextlib.suppress(BrokenPipeError):
        pipe.send(number)


def _close(*descriptors):
    for descriptor in descriptors:
        os.close(descriptor)


if __name__ == "__main__":
    # Exit handlers run in reverse order, so this one is registered before any import's.
    atexit.register(_skip_teardown)
    preload()
    become(*serve())
