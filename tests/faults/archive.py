"""The whole log, read from the database and not through the server that is on trial.

A trigger keeps the events that retention deletes.
"""

import contextlib
import sqlite3

from tests.support.postgres import sql

_TABLE = "CREATE TABLE removed_events AS SELECT revision, body FROM events"
_KEEP = "INSERT INTO removed_events VALUES (OLD.revision, OLD.body)"
_TRIGGER = "CREATE TRIGGER keep_removed AFTER DELETE ON events FOR EACH ROW"
_SQLITE = [_TABLE, f"{_TRIGGER} BEGIN {_KEEP}; END"]
_POSTGRES = [
    _TABLE,
    f"CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN {_KEEP}; RETURN OLD; END'",
    f"{_TRIGGER} EXECUTE FUNCTION keep()",
]
_READ = """
    SELECT revision, body FROM removed_events
    UNION ALL SELECT revision, body FROM events ORDER BY revision
"""


def install(db):
    for statement in _POSTGRES if _is_postgres(db) else _SQLITE:
        _run(db, statement)


def read_log(db):
    return [body for _, body in _run(db, _READ)]


def _is_postgres(db):
    return db.startswith("postgresql:")


def _run(db, statement):
    if _is_postgres(db):
        return sql(db, statement)
    with contextlib.closing(sqlite3.connect(db, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()
