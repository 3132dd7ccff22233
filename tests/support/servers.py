"""Real `runwatch` processes."""

import contextlib
import os
import random
import re
import signal
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.support import processes
from tests.support.processes import RUNWATCH

_MARKED_PORTS = 64
_port_marks = []


def free_port():
    """Below the ephemeral range, so no outgoing connection takes it during a restart.

    A port is idle until its server starts. Meanwhile the UDP port of the same number is held,
    which keeps it from other callers, in other processes too.
    """
    while True:
        port = random.SystemRandom().randrange(12000, 32000)
        with socket.socket() as probe, socket.socket(type=socket.SOCK_DGRAM) as mark:
            try:
                probe.bind(("127.0.0.1", port))
                mark.bind(("127.0.0.1", port))
            except OSError:
                continue
            _port_marks.append(mark.detach())
        if len(_port_marks) > _MARKED_PORTS:
            os.close(_port_marks.pop(0))
        return port


def clean_environment(**variables):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("RUNWATCH_")}
    return inherited | variables


def run_command(*arguments, check=True, **variables):
    result = processes.run([RUNWATCH, *arguments], env=clean_environment(**variables))
    assert not check or result.returncode == 0, result.stderr
    return result


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


class Server:
    """`runwatch serve`, which can be stopped and started again on its port and database.

    It is a fork (see `processes`) unless `fork` is false, which starts a new interpreter.
    """

    def __init__(self, db, folder, *flags, command=(RUNWATCH,), fork=True, **variables):
        self.db = str(db)
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.process = None
        self._start = processes.start if fork else subprocess.Popen
        self._metrics = f"127.0.0.1:{free_port()}"
        self._log = Path(folder) / f"server-{self.port}.log"
        self._environment = clean_environment(**variables)
        self._command = [
            *command,
            *("serve", "--db", self.db, "--listen", self.address),
            *("--metrics-listen", self._metrics),
            *map(str, flags),
        ]

    @property
    def log(self):
        return self._log.read_text()

    def start(self, wait=True):
        with self._log.open("a") as log:
            self._log_start = log.tell()
            self.process = self._start(self._command, stdout=log, stderr=log, env=self._environment)
        return self.wait_until_serving() if wait else self

    def wait_until_serving(self):
        def serving():
            assert self.process.poll() is None, self.log
            return re.search(b"listening on", self._log.read_bytes()[self._log_start :])

        eventually(serving, 60)
        return self

    def stop(self):
        """SIGTERM; gives the exit code."""
        self.process.terminate()
        return self.process.wait(30)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def token(self, name, *flags):
        return run_command("token", "create", name, "--db", self.db, *flags).stdout.strip()

    def samples(self):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{self._metrics}/metrics", timeout=10) as page:
            families = text_string_to_metric_families(page.read().decode())
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        return sum(
            sample.value
            for sample in self.samples()
            if sample.name == name and labels.items() <= sample.labels.items()
        )


@contextlib.contextmanager
def serving(server):
    """Runs a server that several tests share, and fails afterwards if it logged a traceback."""
    try:
        yield server.start()
    finally:
        server.kill()
    assert "Traceback" not in server.log, server.log
