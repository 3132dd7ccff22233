"""The kinds of fault. Each function breaks one thing that the harness started, and names it."""

import contextlib
import signal
import subprocess
import time

import psutil
import psycopg

from tests.faults.backups import Backup
from tests.faults.history import SECOND, SMALLEST_STEP
from tests.support import broken_answers
from tests.support.postgres import sql
from tests.support.programs import require
from tests.support.servers import eventually

_STEPS = [SMALLEST_STEP, 3 * SMALLEST_STEP, 24 * SMALLEST_STEP]


def kill_server(cluster, random):
    server = running(random.choice(cluster.servers))
    server.kill()
    cluster.restart(server)
    return server.address


def terminate_server(cluster, random):
    server = running(random.choice(cluster.servers))
    assert (code := server.stop()) == 0, f"{server.address} ended with {code} on SIGTERM"
    cluster.restart(server)
    return server.address


def freeze_server(cluster, random):
    server = running(random.choice(cluster.servers))
    # The long one counts as an outage, and outlasts the other replicas' patience with its lock.
    _freeze(server.process, 6.5 if random.random() < 0.3 else random.uniform(0.2, 1.5))
    return server.address


def fill_server_disk(cluster, random):
    """Writes past an offset fail. At 0 that is all of them, the server's own log included."""
    server = running(random.choice(cluster.servers))
    offset = random.choice([0, random.randrange(2_000_000)])
    with _file_size_limit([psutil.Process(server.process.pid)], offset):
        time.sleep(random.uniform(0.5, 1.5))
    return server.address


def fill_database_disk(cluster, random):
    """PostgreSQL panics when it cannot write its log, and recovers by itself."""
    backends = psutil.Process(cluster.hosts.primary.process.pid).children()
    with _file_size_limit(backends, 1_000_000):
        time.sleep(random.uniform(0.5, 1))
    eventually(lambda: _accepts_connections(cluster.db), 60)
    return "postgres"


def restart_database(cluster, random):
    cluster.hosts.restart(crash=False)
    return "postgres"


def crash_database(cluster, random):
    cluster.hosts.restart(crash=True)
    return "postgres"


def fail_over_database(cluster, random):
    cluster.hosts.fail_over(lambda: _let_callers_see_doomed_work(cluster, random))
    return "postgres"


def switch_over_database(cluster, random):
    cluster.hosts.switch_over()
    return "postgres"


def restore_backup(cluster, random):
    """Restores one backup twice, so the second restore also loses the first one's jump."""
    backup = Backup(cluster)
    for _ in range(2):
        _let_callers_see_doomed_work(cluster, random)
        backup.restore()
    return "the database"


def step_clock_forward(cluster, random):
    return _step_clock(cluster, random, +1)


def step_clock_back(cluster, random):
    return _step_clock(cluster, random, -1)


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
    proxy = cluster.hosts.proxy
    proxy.lose_answers()
    return _reset_later(proxy, random)


def lose_database_commit(cluster, random):
    """The transaction commits, and its server never learns so."""
    proxy = cluster.hosts.proxy
    proxy.lose_answers_after(b"COMMIT\0")
    time.sleep(0.5)
    return _reset_later(proxy, random)


def break_receiver(cluster, random):
    """It lasts until the receiver has misbehaved once in each way."""
    cluster.endpoint.misbehaviours.extend(
        random.sample(broken_answers.ALL, len(broken_answers.ALL))
    )
    eventually(lambda: not cluster.endpoint.misbehaviours, 120)
    return "the receiver"


def kill_worker(cluster, random):
    return _replace_worker(random.choice(cluster.workers), signal.SIGKILL)


def terminate_worker(cluster, random):
    return _replace_worker(random.choice(cluster.workers), signal.SIGTERM)


def freeze_worker(cluster, random):
    """Mostly for longer than its leases, so that it wakes with claims that it has lost."""
    workers = running(random.choice(cluster.workers))
    _freeze(workers.process, random.uniform(0.8, 3))
    return workers.name


BY_VICTIM = {
    "servers": [kill_server, terminate_server, freeze_server, fill_server_disk],
    "the database": [
        *(restart_database, crash_database, fill_database_disk),
        *(fail_over_database, switch_over_database, restore_backup),
    ],
    "the clock": [step_clock_forward, step_clock_back],
    "the network": [
        *(reset_connections, stall_connections, lose_answers),
        *(lose_database_answers, lose_database_commit),
    ],
    "the receiver": [break_receiver],
    "workers": [kill_worker, terminate_worker, freeze_worker],
}
# A step of the clock is known for one only while a server runs, so it is never made in an outage.
_TRACKS = [["servers", "the database", "the clock"], ["the network", "the receiver"], ["workers"]]


def tracks(backend, only=None):
    """For each track, the faults that this backend can have, or those of them that are named."""

    def is_wanted(name):
        return (backend == "postgres" or "database" not in name) and (not only or name in only)

    return [
        [kind for victim in track for kind in BY_VICTIM[victim] if is_wanted(kind.__name__)]
        for track in _TRACKS
    ]


def running(target):
    code = target.process.poll()
    assert code is None, f"{' '.join(target.process.args)} ended by itself, with {code}"
    return target


def _let_callers_see_doomed_work(cluster, random):
    first = eventually(cluster.events, 60)
    time.sleep(random.uniform(0, 1))
    eventually(lambda: cluster.events() > first + 20, 60)


def _step_clock(cluster, random, direction):
    """The clock stays where it is put, through the faults that follow. Some steps correct it.

    It is never wrong by the same amount twice, so a time that it showed tells when that was.
    """
    leads = [lead for _, lead in cluster.clock_leads]
    corrects = leads[-1] * direction < 0 and random.random() < 0.5
    lead = 0 if corrects else leads[-1]
    while not corrects and lead in leads:
        lead += direction * random.choice(_STEPS)
    cluster.step_clock(lead)
    return f"{lead // SECOND:+} s"


def _freeze(process, seconds):
    process.send_signal(signal.SIGSTOP)
    time.sleep(seconds)
    process.send_signal(signal.SIGCONT)


def _replace_worker(workers, number):
    running(workers).process.send_signal(number)
    workers.process.wait(60)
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
