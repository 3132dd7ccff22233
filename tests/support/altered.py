"""`runwatch` with other values for the settings that have no flag, or with a fault.

`tuned` and `faulty` give a command that runs this file, which a test uses as it would `runwatch`.
"""

import ctypes
import dataclasses
import json
import os
import resource
import signal
import sys
import time
from pathlib import Path
from unittest import mock

import httpcore
import typer

from runwatch.cli import main
from runwatch_server import app, lifecycle
from runwatch_server.cli import commands
from runwatch_server.cli.serve import read_settings
from runwatch_server.drivers import connect, transfer
from runwatch_server.features.registry import METADATA
from runwatch_server.kernel.store import Store
from runwatch_server.settings import Tuning
from runwatch_server.transport import listener


def tuned(**tuning):
    """A command whose `serve` has these fields of `Tuning`."""
    return faulty(None, **tuning)


def faulty(fault, **tuning):
    """A command that first calls `fault`, which is one of the functions below."""
    changes = {"fault": fault and fault.__name__, "tuning": tuning}
    return sys.executable, __file__, json.dumps(changes, default=os.fspath)


def cannot_bind():
    _replace(listener, "bind", None)
    _replace(listener, "require_free", None)


def has_few_files():
    resource.setrlimit(resource.RLIMIT_NOFILE, (100, 200))


def hangs_as_it_stops():
    _replace(Store, "close", lambda _: time.sleep(100))


def cannot_close_webhook_connections():
    _replace(httpcore.AsyncConnectionPool, "aclose", None)


def is_busy_on_sigusr1():
    """It keeps the GIL for two seconds, as it would under a very heavy load."""
    signal.signal(signal.SIGUSR1, lambda *_: ctypes.PyDLL(None).sleep(2))


def migrates_slowly():
    """The migration outlasts the time after which a lock's holder passes for frozen."""
    real = connect.backfill

    def backfill(session):
        real(session)
        time.sleep(Tuning.frozen_server_seconds + 2)

    _replace(connect, "backfill", backfill)


def freezes_as_it_creates_held():
    """It stops itself, inside the transaction, the first time that it creates "held"."""
    real, ids = lifecycle.create, {"held"}

    def create(spec, *rest, **options):
        if spec.id in ids:
            ids.clear()
            # After os.kill, this thread would run on, and might commit, until the main thread
            # took the signal.
            signal.raise_signal(signal.SIGSTOP)
        return real(spec, *rest, **options)

    _replace(lifecycle, "create", create)


def dies_before_copying_the_last_table():
    # A fork's standard output was opened on a file, and this one runs on a terminal.
    sys.stdout = os.fdopen(1, "w")
    real = transfer._read_source

    def read_source(reader, table):
        if table is METADATA.sorted_tables[-1]:
            signal.raise_signal(signal.SIGKILL)
        return real(reader, table)

    _replace(transfer, "_read_source", read_source)


def _replace(owner, name, value):
    """Unlike an assignment, it fails if the server no longer has that name."""
    mock.patch.object(owner, name, value).start()


def _serve(flags, fields):
    if "dashboard" in fields:
        fields["dashboard"] = Path(fields["dashboard"])
    command = typer.main.get_command(commands).commands["serve"]
    settings = read_settings(command.make_context("serve", flags).params)
    app.serve(dataclasses.replace(settings, tuning=Tuning(**fields)))


if __name__ == "__main__":
    changes = json.loads(sys.argv.pop(1))
    if changes["fault"]:
        globals()[changes["fault"]]()
    if changes["tuning"]:
        _serve(sys.argv[2:], changes["tuning"])
    else:
        main()
