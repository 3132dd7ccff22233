"""A commit that is held back, rolled back or frozen skips nothing and stalls no one for long."""

from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from runwatch.shared.errors import SetupError, StoreUnavailable
from runwatch_server import admin
from runwatch_server.drivers.connect import connect as open_database
from runwatch_server.settings import Tuning
from tests.replicas.faults import (
    end_session,
    health,
    pausing,
    sessions,
    synced_watch,
    take,
    wait_for_polls,
)
from tests.support.altered import faulty, freezes_as_it_creates_held
from tests.support.postgres import sql
from tests.support.servers import eventually

pytestmark = pytest.mark.slow

FREEZING = faulty(freezes_as_it_creates_held)


def is_frozen(server):
    return psutil.Process(server.process.pid).status() == psutil.STATUS_STOPPED


def take_the_lock(db, **tuning):
    """Waits for the write lock as a server or a command does, and gives the counter row."""
    with (
        open_database(db, create=False, tuning=Tuning(**tuning)) as database,
        database.for_operator() as connection,
    ):
        return database.session(connection).lock_counter()


@pytest.mark.parametrize("fate", ["committed", "rolled back"])
def test_a_later_write_waits_for_one_that_is_held_back(postgres, start_replicas, connect, fate):
    db = postgres.create_database()
    # Under this default, a plain BEGIN would fail after its wait for the lock.
    name = db.rpartition("/")[2]
    sql(db, f"ALTER DATABASE {name} SET default_transaction_isolation = serializable")
    a, b = map(connect, start_replicas(db))
    with ThreadPoolExecutor() as pool, synced_watch(a) as on_a, synced_watch(b) as on_b:
        with pausing(db, "held", at_commit=True) as paused:
            held = pool.submit(a.create, "held")
            session = paused()
            later = pool.submit(b.create, "later")
            eventually(lambda: sessions(db, "wait_event = 'transactionid'"))
            wait_for_polls(db)
            assert (a.list(), b.list(), later.done()) == ([], [], False)
            if fate == "rolled back":
                end_session(db, session)
                assert isinstance(held.exception(), StoreUnavailable)
        later.result()
        a.create("last")
        ids = ["held", "later", "last"] if fate == "committed" else ["later", "last"]
        assert take(on_a, len(ids)) == take(on_b, len(ids)) == list(enumerate(ids, 1))


def test_a_replica_frozen_in_mid_transaction_is_cut_off_and_recovers(
    postgres, start_server, connect
):
    db = postgres.create_database()
    frozen, other = start_server(db=db, command=FREEZING), start_server(db=db)
    a, b = connect(frozen), connect(other)
    claim = b.Create(spec={"id": "work"}, lease={"duration": {"seconds": 4}})
    with ThreadPoolExecutor() as pool, synced_watch(b) as on_b:
        held = pool.submit(a.Create, spec={"id": "held"}, request_id="r")
        eventually(lambda: is_frozen(frozen))
        try:
            b.create("later")
            # No one could take its heartbeats, so the lease has not run out.
            assert not b.Heartbeat(claim_tokens=[claim.claim_token]).lost_tokens
            b.report("work", {"succeed": {}}, claim_token=claim.claim_token)
        finally:
            frozen.thaw()
        assert isinstance(held.exception(), StoreUnavailable)
        assert "froze in mid-transaction" in other.log
        eventually(lambda: health(a) == "SERVING")
        a.Create(spec={"id": "held"}, request_id="r")
        assert take(on_b, 3) == [(3, "later"), (4, "work"), (5, "held")]
    with a.Watch(after_revision=2) as resumed:
        assert take(resumed, 3) == [(3, "later"), (4, "work"), (5, "held")]


def test_the_only_server_frozen_in_mid_transaction_blocks_no_successor_and_no_command(
    postgres, start_server, connect
):
    frozen = start_server(db=postgres.create_database(), command=FREEZING)
    with ThreadPoolExecutor() as pool:
        pool.submit(connect(frozen).create, "held")
        eventually(lambda: is_frozen(frozen))
        try:
            command = pool.submit(admin.rotate_receipt_key, frozen.db)
            api = connect(start_server(db=frozen.db))
            assert api.create("later").revision == 1
            assert command.result() in api.GetReceiptKeys().jwks
        finally:
            frozen.kill()


def test_a_commit_that_waits_for_a_standby_is_not_taken_for_frozen(spare_postgres):
    db = spare_postgres.create_database()
    admin.create_token(db, "first", [], [], [])

    def wait_for_standby(name):
        sql(db, f"ALTER SYSTEM SET synchronous_standby_names = '{name}'")
        sql(db, "SELECT pg_reload_conf()")

    def commits_wait():
        commits.append(pool.submit(admin.mark_restored, db))
        eventually(lambda: commits[-1].done() or sessions(db, "wait_event = 'SyncRep'"))
        return not commits[-1].done()

    commits = []
    with ThreadPoolExecutor() as pool:
        try:
            wait_for_standby("absent")
            eventually(commits_wait)
            # Ending its session would show everyone a write that a failover then loses.
            with pytest.raises(SetupError, match="lock timeout"):
                take_the_lock(db, frozen_server_seconds=0, silent_database_seconds=2)
        finally:
            wait_for_standby("")
    assert sql(db, "SELECT log_id FROM counter") == [(commits[-1].result(),)]


def test_a_replica_that_is_only_busy_is_not_taken_for_frozen(postgres):
    db = postgres.create_database()
    admin.create_token(db, "first", [], [], [])
    with (
        open_database(db, create=False) as database,
        database.for_operator() as connection,
        ThreadPoolExecutor() as pool,
    ):
        busy = database.session(connection)
        busy.lock_counter()
        waiting = pool.submit(take_the_lock, db, frozen_server_seconds=0.6)
        for statement in ["SELECT pg_sleep(1.7)", *["SELECT pg_sleep(0.01)"] * 100]:
            assert busy.send(statement).rows
        busy.commit()
        assert waiting.result()
