"""The faults. Each function breaks one thing that the harness started, and mends it again.

Three tracks run side by side, so faults overlap. The seed fixes each track's order, targets and
lengths; what a fault interrupts is up to the machine.
"""

import contextlib
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from random import Random
from threading import Event

import psutil
import psycopg

from tests.faults.history import Fault, now
from tests.support.postgres import sql
from tests.support.programs import require
from tests.support.servers import eventually

_EVENTS_BETWEEN_FAULTS = 100
_STALLED_SECONDS = 120
# Ends a round early on a fast machine, since the checker holds its history in memory.
_ENOUGH_EVENTS = 35_000


def kill_server(cluster, random):
    server = _running(random.choice(cluster.servers))
    server.kill()
    _restart(server)
    return server.address


def terminate_server(cluster, random):
    server = _running(random.choice(cluster.servers))
    assert (code := server.stop()) == 0, f"{server.address} ended with {code} on SIGTERM"
    _restart(server)
    return server.address


def freeze_server(cluster, random):
    server = _running(random.choice(cluster.servers))
    # The long one counts as an outage, and outlasts the other replicas' patience with its lock.
    _freeze(server.process, 6.5 if random.random() < 0.3 else random.uniform(0.2, 1.5))
    return server.address


def fill_server_disk(cluster, random):
    """Writes past an offset fail. At 0 that is all of them, the server's own log included."""
    server = _running(random.choice(cluster.servers))
    offset = random.choice([0, random.randrange(2_000_000)])
    with _file_size_limit([psutil.Process(server.process.pid)], offset):
        time.sleep(random.uniform(0.5, 1.5))
    return server.address


def fill_database_disk(cluster, random):
    """PostgreSQL panics when it cannot write its log, and recovers by itself."""
    with _file_size_limit(psutil.Process(cluster.postgres.process.pid).children(), 1_000_000):
        time.sleep(random.uniform(0.5, 1))
    eventually(lambda: _accepts_connections(cluster.db), 60)
    return "postgres"


def restart_database(cluster, random):
    cluster.postgres.stop()
    cluster.postgres.start()
    return "postgres"


def crash_database(cluster, random):
    cluster.postgres.stop(crash=True)
    cluster.postgres.start()
    return "postgres"


def reset_connections(cluster, random):
    proxy = random.choice(cluster.proxies)
    proxy.reset()
    return proxy.address


def stall_connections(cluster, random):
    proxy = random.choice(cluster.proxies)
    proxy.stall()
    return _reset_later(proxy, random)


def lose_answers(cluster, random):
    proxy = random.choice(cluster.proxies)
    proxy.lose_answers()
    return _reset_later(proxy, random)


def lose_database_answers(cluster, random):
    cluster.database_proxy.lose_answers()
    return _reset_later(cluster.database_proxy, random)


def lose_database_commit(cluster, random):
    """The transaction commits, and its server never learns so."""
    cluster.database_proxy.lose_answers_after(b"; COMMIT")
    time.sleep(0.5)
    return _reset_later(cluster.database_proxy, random)


def kill_worker(cluster, random):
    return _replace_worker(random.choice(cluster.workers), signal.SIGKILL)


def terminate_worker(cluster, random):
    return _replace_worker(random.choice(cluster.workers), signal.SIGTERM)


def freeze_worker(cluster, random):
    """Mostly for longer than its leases, so that it wakes with claims that it has lost."""
    workers = _running(random.choice(cluster.workers))
    _freeze(workers.process, random.uniform(0.8, 3))
    return workers.name


def tracks(backend):
    servers = [kill_server, terminate_server, freeze_server, fill_server_disk]
    network = [reset_connections, stall_connections, lose_answers]
    if backend == "postgres":
        servers += [restart_database, crash_database, fill_database_disk]
        network += [lose_database_answers, lose_database_commit]
    return [servers, network, [kill_worker, terminate_worker, freeze_worker]]


def inject(cluster, backend, seconds, faults):
    """For this long, and until every kind of fault has had its turn. Adds each to `faults`."""
    until = time.monotonic() + seconds
    over = Event()
    kinds = sum(map(len, tracks(backend)))

    def follow(deck, random):
        try:
            while True:
                for fault in random.sample(deck, len(deck)):
                    if not _wait_for_work(cluster, over, random.uniform(1, 4)):
                        return
                    began_at = now()
                    faults.append(Fault(fault.__name__, fault(cluster, random), began_at, now()))
                    enough = time.monotonic() > until or cluster.head() > _ENOUGH_EVENTS
                    if enough and len({done.kind for done in faults}) == kinds:
                        return
        finally:
            over.set()

    with ThreadPoolExecutor() as pool:
        try:
            running = [
                pool.submit(follow, deck, Random(f"{cluster.seed}/{number}"))
                for number, deck in enumerate(tracks(backend))
            ]
            for track in running:
                track.result()
        finally:
            over.set()
    for process in (*cluster.servers, *cluster.workers, cluster.callers):
        _running(process)


def _wait_for_work(cluster, over, pause):
    """A fault on an idle system would prove nothing. False if the round ends meanwhile."""
    give_up_at, first = time.monotonic() + _STALLED_SECONDS, cluster.head()
    while not over.wait(pause):
        _running(cluster.callers)
        head, pause = cluster.head(), 0.3
        first = first or head
        if head >= first + _EVENTS_BETWEEN_FAULTS:
            return True
        assert time.monotonic() < give_up_at, f"the work has stalled at revision {head}"
    return False


def _running(target):
    code = target.process.poll()
    assert code is None, f"{' '.join(target.process.args)} ended by itself, with {code}"
    return target


def _restart(server):
    # As a supervisor would: a server does not start while its link to the database is cut.
    for _ in range(3):
        with contextlib.suppress(AssertionError):
            server.start()
            return
        server.kill()
    server.start()


def _freeze(process, seconds):
    process.send_signal(signal.SIGSTOP)
    time.sleep(seconds)
    process.send_signal(signal.SIGCONT)


def _replace_worker(workers, number):
    _running(workers).process.send_signal(number)
    workers.process.wait()
    workers.kill()
    workers.start()
    return workers.name


def _reset_later(proxy, random):
    time.sleep(random.uniform(0.1, 1))
    proxy.reset()
    return proxy.address


@contextlib.contextmanager
def _file_size_limit(processes, size):
    def limit(size):
        for process in processes:
            # PostgreSQL's processes come and go. Only its owner may limit one.
            with contextlib.suppress(psutil.NoSuchProcess):
                result = subprocess.run(
                    [require("prlimit"), f"--pid={process.pid}", f"--fsize={size}:"],
                    user=process.uids().real,
                    group=process.gids().real,
                    capture_output=True,
                )
                assert not (result.returncode and process.is_running()), result.stderr

    limit(size)
    yield
    limit("unlimited")


def _accepts_connections(db):
    with contextlib.suppress(psycopg.OperationalError):
        return sql(db, "SELECT 1")
