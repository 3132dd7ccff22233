"""The processes and proxies of one round, all on loopback."""

import contextlib
import itertools
import json
import os
import subprocess
import sys
import tempfile
import threading

import grpc

from runwatch.shared.errors import CallError
from runwatch_server.common.access import Permission
from tests.faults import archive, endpoint
from tests.faults.actors import work
from tests.faults.caller import Connections
from tests.faults.history import SECOND, now
from tests.faults.hosts import Hosts
from tests.support import processes
from tests.support.api import Api
from tests.support.faketime import WallClock
from tests.support.programs import ROOT
from tests.support.proxy import Proxy
from tests.support.servers import Server, eventually, run_command

_REPLICAS = 3
_WORKER_PROCESSES = 3
# A few large batches fill the writer's queue, so that some calls get OVERLOADED.
_MAX_QUEUE = 250
# Revisions that rise by this much between two looks have jumped.
_JUMP = 100_000


class Actors:
    """A process of actors in one role. Each of its lives has a name and a record of its own."""

    def __init__(self, cluster, role, name):
        self.name = name
        self.process = self._orders = None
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
        start = processes.start if cluster.quick else subprocess.Popen
        command = [sys.executable, "-m", "tests.faults.actors"]
        reader, self._orders = os.pipe()
        with open(reader) as stdin, (cluster.folder / f"{self.name}.log").open("a") as log:
            self.process = start(command, stdin=stdin, stdout=log, stderr=log, cwd=ROOT)
        os.write(self._orders, json.dumps(orders).encode() + b"\n")

    def stop(self):
        """Lets each actor finish the step that it is taking, as far as its patience goes."""
        with contextlib.suppress(BrokenPipeError):
            os.write(self._orders, b"stop\n")
        self.process.wait()

    def kill(self):
        if self._orders:
            self.process.kill()
            self.process.wait()
            os.close(self._orders)
            self._orders = None


class Cluster(contextlib.ExitStack):
    def __init__(self, backend, folder, seed, quick, keep_events=3, keep_operations=10):
        """The default retentions, in seconds, keep it at work all the time."""
        super().__init__()
        self.keep_events, self.keep_operations = keep_events, keep_operations
        self.folder, self.seed, self.quick = folder, seed, quick
        self.hosts = self.clock = None
        # These two go into the history, which describes them.
        self.recoveries, self.clock_leads = [], [(0, 0)]
        self.workers = [Actors(self, "workers", f"w{n}") for n in range(_WORKER_PROCESSES)]
        self.workers.append(Actors(self, "client worker", "cw"))
        self.callers = Actors(self, "callers", "c")
        self.waits = Actors(self, "client waits", "waits")
        self.actors = [*self.workers, self.callers, self.waits]
        self._backend = backend
        self._counting = threading.Lock()
        self._events = self._revision = 0

    @property
    def db(self):
        return self.hosts.url if self.hosts else str(self.folder / "runwatch.db")

    def start(self, *, steps_clock=False):
        environment = {}
        if steps_clock:
            # PostgreSQL may run as another user, who must be able to read it.
            os.chmod(folder := self.enter_context(tempfile.TemporaryDirectory()), 0o755)
            self.clock = WallClock(folder)
            environment = self.clock.environment
        dbs = [self.db]
        if self._backend == "postgres":
            self.hosts = self.enter_context(Hosts(environment, self.recoveries))
            self.hosts.start(fsync=not self.quick)
            # The first replica's link to the database can fail too, say in mid-commit.
            proxied, direct = self.hosts.both_urls()
            dbs, environment = [proxied, *[direct] * (_REPLICAS - 1)], {}
        self.tokens = {name: self._new_token(name) for name in work.WORKSPACES}
        archive.install(self.db)
        flags = ["--keep-events", self.keep_events, "--keep-operations", self.keep_operations]
        flags += ["--idle-period", 1, "--max-queue", _MAX_QUEUE, *endpoint.FLAGS]
        self.endpoint = self.enter_context(endpoint.Endpoint(self.folder / "receiver.pem"))
        # A fork cannot load the library that fakes its clock.
        fork = self.quick and not environment
        environment = environment | {"SSL_CERT_FILE": str(self.folder / "receiver.pem")}
        self.servers = [Server(db, self.folder, *flags, fork=fork, **environment) for db in dbs]
        self.proxies = [self.enter_context(Proxy(server.port)) for server in self.servers]
        for process in (*self.servers, *self.actors):
            self.callback(process.kill)
        self._apis = [
            self.enter_context(Api(server.address, token=self.tokens["acme"]))
            for server in self.servers
        ]
        self.restart(*self.servers)

    def restart(self, *servers):
        """Like a supervisor it tries again, since none starts while its database link is cut."""
        for server in servers:
            server.start(wait=False)
        for server in servers:
            for _ in range(3):
                with contextlib.suppress(AssertionError):
                    server.wait_until_serving()
                    break
                server.kill()
                server.start(wait=False)
            server.wait_until_serving()

    def step_clock(self, lead):
        """Puts the database's wall clock this many microseconds ahead of the true one."""
        self.clock.set(seconds := lead // SECOND)
        self.clock_leads.append((now(), lead))
        for metric in (server.metric for server in self.servers):
            eventually(lambda m=metric: abs(m("runwatch_clock_skew_seconds") + seconds) < 60, 60)

    def connect(self, name):
        """Straight to the servers, past the proxies."""
        addresses = [server.address for server in self.servers]
        connections = Connections(self.folder, name, addresses, self.tokens)
        self.callback(connections.close)
        return connections

    def events(self):
        """About how many events there have been, or 0 if no server tells it just now."""
        for api in self._apis:
            with contextlib.suppress(grpc.RpcError, CallError):
                return self._count(api.List(timeout=1, wait_for_ready=False, page_size=1).revision)
        return 0

    def _count(self, revision):
        with self._counting:
            if (rise := revision - self._revision) > 0:
                self._events += rise if rise < _JUMP else 0
                self._revision = revision
            return self._events

    def _new_token(self, workspace):
        command = ["token", "create", workspace, "--workspace", workspace, "--db", self.db]
        command += [f"--allow={permission}" for permission in Permission]
        return run_command(*command).stdout.strip()
