"""Starts each system when a row first asks for it, and stops them all at the end."""

import contextlib
import functools
import socket
import subprocess
import sys
from importlib.util import find_spec

from benchmarks.databases import Databases
from benchmarks.datasets import COUNTS, history, nothing
from benchmarks.results import A2A, ETCD, PGQUEUER, POSTGRES, PROCRASTINATE
from benchmarks.served import MeasuredServer, Served
from benchmarks.systems import release
from benchmarks.systems.etcd import Etcd
from benchmarks.systems.ours import Floor, unique
from runwatch_server.admin import create_token
from tests.support import programs
from tests.support.servers import RUNWATCH, eventually, free_port

# The datasets lie in the past, and retention would delete their events during the samples.
_FLAGS = ("--keep-events", "36500d")


def not_installed():
    found = {
        ETCD: programs.find("etcd"),
        A2A: find_spec("a2a") and find_spec("aiosqlite"),
        PROCRASTINATE: find_spec("procrastinate"),
        PGQUEUER: find_spec("pgqueuer") and find_spec("asyncpg"),
        **{name: release.in_this_clone(name) for name in release.COMMITS},
        POSTGRES: programs.find("postgres"),
    }
    return [name for name in found if not found[name]]


def _once(start):
    @functools.wraps(start)
    def started(lab):
        if start not in lab.running:
            lab.running[start] = start(lab)
        return lab.running[start]

    return started


class Lab(contextlib.AsyncExitStack):
    def __init__(self, effort, folder, filled, prefix):
        super().__init__()
        self.effort = effort
        self.databases = self.enter_context(Databases(folder, filled))
        self.missing = not_installed()
        self.running = {}
        self._folder, self._prefix = folder, prefix

    def serve(self, name, db=None, token=None, flags=()):
        """A new Runwatch server, which the caller closes. By default on a new SQLite file."""
        prefix = [word.replace("{name}", name) for word in self._prefix]
        db = db or self._folder / f"{unique(name)}.db"
        command = (*prefix, RUNWATCH)
        flags = (*_FLAGS, *flags)
        server = MeasuredServer(db, self._folder, *flags, command=command, fork=self.effort.quick)
        if token is None:
            token = create_token(str(db), unique("benchmark"), ["*"], [], [])
        self.callback(server.kill)
        return Served(server.start(), token)

    @contextlib.asynccontextmanager
    async def serving(self, name, kind, dataset=nothing, count=0, token=None, flags=()):
        """A new Runwatch server, on its own copy of a dataset in that kind of database."""
        async with (
            self.databases.copy(kind, dataset, count) as db,
            contextlib.aclosing(self.serve(f"{name}-{kind}", db, token, flags)) as ours,
        ):
            yield ours

    @_once
    def sqlite(self):
        return self._closing(self.serve("sqlite"))

    @_once
    def postgres(self):
        return self._closing(self.serve("postgres", self.databases.cluster.create_database()))

    def on(self, kind):
        """The server that rows share on that kind of database."""
        return self.postgres() if kind == POSTGRES else self.sqlite()

    @contextlib.asynccontextmanager
    async def two_ends(self, kind):
        """A server to write to and one to wait on: on PostgreSQL, two replicas."""
        writer = self.on(kind)
        if kind != POSTGRES:
            yield writer, writer
            return
        async with contextlib.aclosing(self.serve("replica", writer.db, writer.token)) as replica:
            yield writer, replica

    def serve_release(self, name, kind):
        """A server of that earlier code, on a new database. The caller closes it."""
        code = release.extract(name, self._folder / unique("code"))
        db = self._folder / f"{unique('release')}.db"
        if kind == POSTGRES:
            db = self.databases.cluster.create_database()
        # It has no token, since making one with today's code would migrate its database.
        server = MeasuredServer(db, self._folder, fork=False, PYTHONPATH=code)
        self.callback(server.kill)
        return Served(server.start(), "")

    def counts(self, dataset):
        """The sizes of a dataset. The history's least has every name at every place in a group."""
        least = len(history.NAMES) * history.GROUP_SIZE if dataset is history else 4
        return [self.effort.scaled(count, least) for count in COUNTS[dataset]]

    @_once
    def floor(self):
        address = self.start_module("floor_server")
        # A token of the real length, which it receives and ignores.
        return self._closing(Floor(address, "x" * 46))

    def peers(self, *names):
        """The floor, and those of the named ones that are installed."""
        starters = {ETCD: self.etcd, A2A: self.a2a}
        return [self.floor(), *(starters[name]() for name in names if name not in self.missing)]

    def task_queues(self, concurrency):
        """Those that are installed, each with a new database. The caller enters them."""
        if PROCRASTINATE not in self.missing:
            from benchmarks.systems.procrastinate import Procrastinate

            yield Procrastinate(self.databases.cluster.create_database(), concurrency)
        if PGQUEUER not in self.missing:
            from benchmarks.systems.pgqueuer import PgQueuer

            yield PgQueuer(self.databases.cluster.create_database(), concurrency)

    @_once
    def etcd(self):
        port, peer_url = free_port(), f"http://127.0.0.1:{free_port()}"
        url = f"http://127.0.0.1:{port}"
        flags = {
            "data-dir": self._folder / "etcd",
            "listen-client-urls": url,
            "advertise-client-urls": url,
            "listen-peer-urls": peer_url,
            "initial-advertise-peer-urls": peer_url,
            "initial-cluster": f"default={peer_url}",
        }
        command = [programs.find("etcd"), *(f"--{name}={value}" for name, value in flags.items())]
        return self._closing(Etcd(self._start(command, port)))

    @_once
    def a2a(self):
        from benchmarks.systems.a2a import A2a

        return self._closing(A2a(self.start_module("a2a_server", self._folder / "a2a.db")))

    def _closing(self, system):
        self.push_async_callback(system.aclose)
        return system

    def start_module(self, name, *arguments):
        """Runs a module of `systems` until the end, and gives the address that it listens on."""
        port = free_port()
        command = [sys.executable, "-m", f"benchmarks.systems.{name}", f"127.0.0.1:{port}"]
        return self._start([*command, *map(str, arguments)], port)

    def _start(self, command, port):
        log = self._folder / f"peer-{port}.log"
        # No ETCD_* setting reaches etcd, and a2a-sdk does not pay for tracing.
        environment = {"OTEL_INSTRUMENTATION_A2A_SDK_ENABLED": "false"}
        with log.open("w") as output:
            process = subprocess.Popen(
                command, stdout=output, stderr=output, cwd=programs.ROOT, env=environment
            )
        self.callback(process.wait)
        self.callback(process.kill)

        def listening():
            assert process.poll() is None, log.read_text()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        eventually(listening, 60)
        return f"127.0.0.1:{port}"
