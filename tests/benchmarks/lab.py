"""Starts each system when a row first asks for it, and stops them all at the end."""

import asyncio
import contextlib
import functools
import socket
import subprocess
import sys
from importlib.util import find_spec

import psutil

from tests.benchmarks.results import A2A, ETCD
from tests.benchmarks.systems.etcd import Etcd
from tests.benchmarks.systems.ours import Floor, Runwatch, unique
from tests.support import programs
from tests.support.postgres import Postgres
from tests.support.servers import RUNWATCH, Server, eventually, free_port

POSTGRES = "PostgreSQL"


def not_installed():
    found = {
        ETCD: programs.find("etcd"),
        A2A: find_spec("a2a") and find_spec("aiosqlite"),
        POSTGRES: programs.find("postgres"),
    }
    return [name for name in found if not found[name]]


class Served(Runwatch):
    """A Runwatch server, and the load's connections to it."""

    def __init__(self, server, token):
        super().__init__(server.address, token)
        self._server = server
        # Under a prefix such as py-spy, the server is a child of the process that was started.
        family = psutil.Process(server.process.pid)
        self._process = next(
            process
            for process in reversed([family, *family.children(recursive=True)])
            if server.address in process.cmdline()
        )

    def memory(self):
        return self._process.memory_info().rss

    async def settle(self, waits):
        """Until the server holds `waits()` watches and waits, and has next to nothing to do."""
        async with asyncio.timeout(120):
            while await asyncio.to_thread(self._server.metric, "runwatch_watchers") != waits():
                await asyncio.sleep(0.1)
            self._process.cpu_percent()
            await asyncio.sleep(0.1)
            while self._process.cpu_percent() > 15:
                await asyncio.sleep(0.1)

    async def aclose(self):
        await super().aclose()
        with contextlib.suppress(psutil.NoSuchProcess):
            self._process.terminate()
        # A profiler writes its output now.
        self._server.process.wait(120)
        assert "Traceback" not in self._server.log, self._server.log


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
        # Where the large databases are.
        self.filled = filled
        self.missing = not_installed()
        self.running = {}
        self._folder, self._prefix = folder, prefix

    def serve(self, name, db=None, token=None, *, profiled=True):
        """A new Runwatch server, which the caller closes. By default on a new SQLite file."""
        prefix = [word.replace("{name}", name) for word in self._prefix] if profiled else []
        db = db or self._folder / f"{unique(name)}.db"
        server = Server(db, self._folder, command=(*prefix, RUNWATCH))
        token = token or server.token(unique("benchmark"))
        self.callback(server.kill)
        return Served(server.start(), token)

    @_once
    def sqlite(self):
        return self._closing(self.serve("sqlite"))

    @_once
    def postgres(self):
        return self._closing(self.serve("postgres", self._postgres_database()))

    def postgres_replica(self):
        """A second server on the database of `postgres`, which the caller closes."""
        return self.serve("replica", self._postgres_database(), self.postgres().token)

    @_once
    def floor(self):
        address = self._start_module("floor_server")
        # A token of the real length, which it receives and ignores.
        return self._closing(Floor(address, "x" * 46))

    def peers(self, *names):
        """The floor, and those of the named ones that are installed."""
        starters = {ETCD: self.etcd, A2A: self.a2a}
        return [self.floor(), *(starters[name]() for name in names if name not in self.missing)]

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
        from tests.benchmarks.systems.a2a import A2a

        return self._closing(A2a(self._start_module("a2a_server", self._folder / "a2a.db")))

    @_once
    def _postgres_database(self):
        cluster = Postgres()
        self.callback(cluster.close)
        return cluster.start().create_database()

    def _closing(self, system):
        self.push_async_callback(system.aclose)
        return system

    def _start_module(self, name, *arguments):
        port = free_port()
        module = f"tests.benchmarks.systems.{name}"
        return self._start([sys.executable, "-m", module, f"127.0.0.1:{port}", *arguments], port)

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
