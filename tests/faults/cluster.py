"""The processes and proxies of one round, all on loopback."""

import contextlib
import itertools
import json
import subprocess
import sys

import grpc

from runwatch._errors import CallError
from tests.faults import archive
from tests.faults.actors import work
from tests.faults.caller import Connections
from tests.support.api import Api
from tests.support.postgres import Postgres
from tests.support.programs import ROOT
from tests.support.proxy import Proxy
from tests.support.servers import Server, run_command

_REPLICAS = 3
_WORKER_PROCESSES = 3


class Actors:
    """A process of workers or of callers. Each of its lives has a name and a record of its own."""

    def __init__(self, cluster, role, name):
        self.name = name
        self.process = None
        self._cluster, self._role = cluster, role
        self._lives = itertools.count()

    def start(self):
        cluster = self._cluster
        orders = {
            "role": self._role,
            "name": f"{self.name}-{next(self._lives)}",
            "folder": str(cluster.folder),
            "addresses": [proxy.address for proxy in cluster.proxies],
            "tokens": cluster.tokens,
            "seed": cluster.seed,
            "keep_events": cluster.keep_events,
        }
        with (cluster.folder / f"{self.name}.log").open("a") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "tests.faults.actors"],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=ROOT,
                bufsize=0,
            )
        self.process.stdin.write(json.dumps(orders).encode() + b"\n")

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process.stdin.close()


class Cluster(contextlib.ExitStack):
    def __init__(self, backend, folder, seed, keep_events=3, keep_operations=10):
        """The default retentions, in seconds, keep it at work all the time."""
        super().__init__()
        self.keep_events, self.keep_operations = keep_events, keep_operations
        self.folder, self.seed = folder, seed
        self.postgres = self.database_proxy = None
        self.workers = [Actors(self, "workers", f"w{n}") for n in range(_WORKER_PROCESSES)]
        self.callers = Actors(self, "callers", "c")
        self._backend = backend

    def start(self):
        self.db = str(self.folder / "runwatch.db")
        dbs = [self.db]
        if self._backend == "postgres":
            self.postgres = Postgres()
            self.callback(self.postgres.close)
            self.db = self.postgres.start().create_database()
            # The first replica's link to the database can fail too, say in mid-commit.
            self.database_proxy = self.enter_context(Proxy(self.postgres.port))
            proxied = self.db.replace(f":{self.postgres.port}/", f":{self.database_proxy.port}/")
            dbs = [proxied, *[self.db] * (_REPLICAS - 1)]
        self.tokens = {name: self._new_token(name) for name in work.WORKSPACES}
        archive.install(self.db)
        flags = ["--keep-events", self.keep_events, "--keep-operations", self.keep_operations]
        self.servers = [Server(db, self.folder, *flags, "--idle-period", 1) for db in dbs]
        self.proxies = [self.enter_context(Proxy(server.port)) for server in self.servers]
        for process in (*self.servers, *self.workers, self.callers):
            self.callback(process.kill)
        self._apis = [
            self.enter_context(Api(server.address, token=self.tokens["acme"]))
            for server in self.servers
        ]
        for server in self.servers:
            server.start(wait=False)
        for server in self.servers:
            server.wait_until_serving()

    def connect(self, name):
        """Straight to the servers, past the proxies."""
        addresses = [server.address for server in self.servers]
        connections = Connections(self.folder, name, addresses, self.tokens)
        self.callback(connections.close)
        return connections

    def head(self):
        """The latest revision, or 0 if no server tells it just now."""
        for api in self._apis:
            with contextlib.suppress(grpc.RpcError, CallError):
                return api.List(timeout=1, wait_for_ready=False, page_size=1).revision
        return 0

    def _new_token(self, workspace):
        command = ["token", "create", workspace, "--workspace", workspace, "--db", self.db]
        return run_command(*command).stdout.strip()
