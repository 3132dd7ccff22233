"""SQL on either kind of database, behind its server's back."""

from pathlib import Path

from sqlalchemy import text

from runwatch_server.drivers import connect
from tests.support.postgres import sql


def execute(db, statement):
    """Gives the first value of a query."""
    with connect.connect(db, create=False) as database, database.for_operator() as connection:
        result = connection.exec_driver_sql(statement)
        return result.scalar() if result.returns_rows else None


def change(db, statement):
    """Holds the write lock meanwhile, or a commit that has read the row would undo the change."""
    with connect.connect(db, create=False) as database, database.for_operator() as connection:
        connection.exec_driver_sql("BEGIN")
        connection.exec_driver_sql("UPDATE counter SET id = id")
        connection.execute(text(statement) if isinstance(statement, str) else statement)
        connection.exec_driver_sql("COMMIT")


def count(db, table):
    return execute(db, f"SELECT count(*) FROM {table}")


def stored(db):
    """All the bytes of SQLite's files, or the text of all PostgreSQL's rows."""
    if not db.startswith("postgresql:"):
        return b"".join(file.read_bytes() for file in Path(db).parent.glob("runwatch.db*"))
    tables = sql(db, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    return repr([sql(db, f"TABLE {name}") for (name,) in tables]).encode()
