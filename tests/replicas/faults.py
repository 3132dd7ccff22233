"""Ways to catch a server inside a transaction, and to see what came of it."""

import contextlib

import psycopg
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from tests.support.api import events_of
from tests.support.postgres import sql
from tests.support.servers import eventually

_PAUSE = """
    CREATE OR REPLACE FUNCTION pause() RETURNS trigger LANGUAGE plpgsql AS
    'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
    CREATE CONSTRAINT TRIGGER pause AFTER INSERT ON events {when}
    FOR EACH ROW WHEN (NEW.id = '{id}') EXECUTE FUNCTION pause()
"""
_SESSIONS = "SELECT pid FROM pg_stat_activity WHERE datname = current_database()"


@contextlib.contextmanager
def pausing(db, id, *, at_commit=False):
    """Holds the transaction that logs an event of `id`. Gives a wait for its session's pid."""
    with psycopg.connect(db, autocommit=True) as holder:
        holder.execute("SELECT pg_advisory_lock(1)")
        holder.execute(_PAUSE.format(id=id, when="INITIALLY DEFERRED" if at_commit else ""))
        yield lambda: eventually(lambda: sessions(db, "wait_event = 'advisory'"))[0]


def sessions(db, condition):
    return [pid for (pid,) in sql(db, f"{_SESSIONS} AND {condition}")]


def listeners(db):
    return sessions(db, "query = 'LISTEN runwatch'")


def wait_for_polls(db):
    """Returns once two servers have each gone on polling the database for two more periods."""
    [(due,)] = sql(db, "SELECT now() + interval '1 second'")
    # PostgreSQL shows a session's last query alone, and other polls follow that of the head.
    polled = "state = 'idle' AND query ~ '^SELECT.*FROM (counter|tallies|tokens|ticket_key)'"
    eventually(lambda: len(sessions(db, f"{polled} AND query_start > '{due}'")) >= 2)


def end_session(db, pid):
    sql(db, "SELECT pg_terminate_backend(%s)", pid)


def health(api):
    answer = HealthStub(api.channel).Check(HealthCheckRequest(), timeout=20, wait_for_ready=True)
    return HealthCheckResponse.ServingStatus.Name(answer.status)


def read_log(api):
    with api.Watch(after_revision=0) as stream:
        return events_of(stream.until(lambda response: response.synced))


def synced_watch(api):
    stream = api.Watch()
    stream.until(lambda response: response.synced)
    return stream


def take(stream, count):
    """The revision and id of the next events."""
    events = []
    while len(events) < count:
        events += next(stream).events
    return [(event.revision, event.operation.id) for event in events]
