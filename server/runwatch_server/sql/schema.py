"""What all tables share. A change to a table needs a migration; a test compares the two.

Times are microseconds since 1970, by the stored clock of kernel/clock.py.
"""

from typing import Any

from sqlalchemy import BigInteger, Column, Index, Integer, MetaData, Table, Text, text
from sqlalchemy.schema import SchemaItem

# The latest migration. A running server that finds another in the database stops serving.
FORMAT = "0003"

# Alembic's table has our own name, so that the database may hold another Alembic project too.
VERSION_TABLE = "runwatch_version"

metadata = MetaData()

SCOPE = ("workspace", "environment")


def number_key(name: str) -> Column[int]:
    # Only a key spelt INTEGER is SQLite's row id, which saves an index.
    number = BigInteger().with_variant(Integer(), "sqlite")
    return Column(name, number, primary_key=True, autoincrement=False)


def numbers(*names: str) -> list[Column[int]]:
    return [Column(name, BigInteger, nullable=False) for name in names]


def index(name: str, *columns: str, where: str = "", unique: bool = False) -> Index:
    partial = text(where) if where else None
    return Index(name, *columns, unique=unique, sqlite_where=partial, postgresql_where=partial)


def table(name: str, *parts: SchemaItem, **options: Any) -> Table:
    return Table(name, metadata, *parts, **options)


def required(name: str, type: Any, default: Any = None) -> Column[Any]:
    return Column(name, type, nullable=False, server_default=default)


def scope(**options: Any) -> tuple[Column[str], Column[str]]:
    return (
        Column("workspace", Text, nullable=False, **options),
        Column("environment", Text, nullable=False, **options),
    )


def texts(*names: str) -> list[Column[str]]:
    return [Column(name, Text, nullable=False) for name in names]


# One row. Every write locks it first and holds it until commit, so revisions rise in
# commit order.
counter = table(
    "counter",
    number_key("id"),
    required("revision", BigInteger),
    # Events up to this revision are past retention.
    required("compacted", BigInteger),
    required("log_id", Text),
    # The time of the latest commit. Idle servers commit too, so a gap is an outage.
    required("alive_at", BigInteger),
    required("outage_ended_at", BigInteger),
    # The latest gap throughout which a server was up, and only slow to commit.
    required("stall_began_at", BigInteger, "0"),
    required("stall_ended_at", BigInteger, "0"),
    # How far the stored clock is ahead of the wall clock, and since when.
    required("clock_offset", BigInteger, "0"),
    required("stepped_at", BigInteger, "0"),
    # Where the database lived at the latest commit, and as JSON the revisions that jumps skipped.
    required("origin", BigInteger, "0"),
    required("gaps", Text, "[]"),
    required("signal", BigInteger, "0"),
    # It rises with each step of a purge, which tells servers to drop the events that they hold.
    required("purges", BigInteger, "0"),
    # A new random number whenever a webhook is added, removed, disabled or enabled.
    required("webhooks", BigInteger, "0"),
    # The number of the latest row of the outbox.
    required("outbox", BigInteger, "0"),
    # A new random number whenever an operation, a lease or a tally changes.
    required("stamp", BigInteger, "0"),
)
