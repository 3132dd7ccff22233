"""What all tables share. A change to a table needs a migration; a test compares the two.

Times are microseconds since 1970, by the stored clock of kernel/clock.py.
"""

from typing import Any

from sqlalchemy import BigInteger, Column, Index, Integer, MetaData, Table, Text, text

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


def partial_index(name: str, *columns: str, where: str) -> Index:
    return Index(name, *columns, sqlite_where=text(where), postgresql_where=text(where))


def scope(**options: Any) -> tuple[Column[str], Column[str]]:
    return (
        Column("workspace", Text, nullable=False, **options),
        Column("environment", Text, nullable=False, **options),
    )


def texts(*names: str) -> list[Column[str]]:
    return [Column(name, Text, nullable=False) for name in names]


# One row. Every write locks it first and holds it until commit, so revisions rise in
# commit order.
counter = Table(
    "counter",
    metadata,
    number_key("id"),
    Column("revision", BigInteger, nullable=False),
    # Events up to this revision are past retention.
    Column("compacted", BigInteger, nullable=False),
    Column("log_id", Text, nullable=False),
    # The time of the latest commit. Idle servers commit too, so a gap is an outage.
    Column("alive_at", BigInteger, nullable=False),
    Column("outage_ended_at", BigInteger, nullable=False),
    # The latest gap throughout which a server was up, and only slow to commit.
    Column("stall_began_at", BigInteger, nullable=False, server_default="0"),
    Column("stall_ended_at", BigInteger, nullable=False, server_default="0"),
    # How far the stored clock is ahead of the wall clock, and since when.
    Column("clock_offset", BigInteger, nullable=False, server_default="0"),
    Column("stepped_at", BigInteger, nullable=False, server_default="0"),
    # Where the database lived at the latest commit, and as JSON the revisions that jumps skipped.
    Column("origin", BigInteger, nullable=False, server_default="0"),
    Column("gaps", Text, nullable=False, server_default="[]"),
    Column("signal", BigInteger, nullable=False, server_default="0"),
    # It rises with each step of a purge, which tells servers to drop the events that they hold.
    Column("purges", BigInteger, nullable=False, server_default="0"),
    # A new random number whenever a webhook is added, removed, disabled or enabled.
    Column("webhooks", BigInteger, nullable=False, server_default="0"),
    # The number of the latest row of the outbox.
    Column("outbox", BigInteger, nullable=False, server_default="0"),
)
