"""The schema as it is today. A change here needs a migration; a test compares the two.

Times are microseconds since 1970.
"""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    SmallInteger,
    Table,
    Text,
    text,
)

metadata = MetaData()


def _number_key(name: str) -> Column[int]:
    # Only a key spelt INTEGER is SQLite's row id, which saves an index.
    number = BigInteger().with_variant(Integer(), "sqlite")
    return Column(name, number, primary_key=True, autoincrement=False)


def _partial_index(name: str, *columns: str, where: str) -> Index:
    return Index(name, *columns, sqlite_where=text(where), postgresql_where=text(where))


def _scope(**options: Any) -> tuple[Column[str], Column[str]]:
    return (
        Column("workspace", Text, nullable=False, **options),
        Column("environment", Text, nullable=False, **options),
    )


# One row. Every write locks it first and holds it until commit, so revisions are consecutive
# and rise in commit order.
counter = Table(
    "counter",
    metadata,
    _number_key("id"),
    Column("revision", BigInteger, nullable=False),
    # Events up to this revision are past retention.
    Column("floor", BigInteger, nullable=False),
    Column("log_id", Text, nullable=False),
    # The time of the latest commit. Idle servers commit too, so a gap is an outage.
    Column("alive_at", BigInteger, nullable=False),
    Column("outage_ended_at", BigInteger, nullable=False),
)

_SCOPE = ("workspace", "environment")
_QUEUED = "claimable_at IS NOT NULL"
_UNFINISHED = "ended_revision IS NULL"

# `record` is the truth; rows.py derives the other columns from it.
operations = Table(
    "operations",
    metadata,
    # The revision that created it.
    _number_key("seq"),
    *_scope(),
    Column("id", Text, nullable=False),
    Column("kind", SmallInteger, nullable=False),
    Column("name", Text, nullable=False),
    Column("group_id", Text),
    Column("state", SmallInteger, nullable=False),
    Column("revision", BigInteger, nullable=False),
    Column("ended_revision", BigInteger),
    Column("ended_at", BigInteger),
    # Set exactly while it is queued.
    Column("claimable_at", BigInteger),
    Column("deadline", BigInteger),
    # Null while a machine is up and the cost grows.
    Column("cost_usd", Text),
    Column("net_points", Text),
    Column("record", LargeBinary, nullable=False),
    Index("operations_by_id", "id", *_SCOPE, unique=True),
    Index("operations_by_scope", *_SCOPE, "seq"),
    Index("operations_by_name", *_SCOPE, "name", "seq"),
    Index("operations_by_state", *_SCOPE, "state", "seq"),
    _partial_index("operations_by_group", "group_id", *_SCOPE, "seq", where="group_id IS NOT NULL"),
    _partial_index("operations_by_deadline", "deadline", where="deadline IS NOT NULL"),
    _partial_index("operations_by_ending", "ended_at", where="ended_at IS NOT NULL"),
    _partial_index("unfinished", "seq", where=_UNFINISHED),
    _partial_index(
        "unfinished_by_group",
        *("group_id", *_SCOPE, "seq"),
        where=f"{_UNFINISHED} AND group_id IS NOT NULL",
    ),
    _partial_index("queued", "seq", where=_QUEUED),
    _partial_index("queued_by_name", *_SCOPE, "name", "seq", where=_QUEUED),
    _partial_index("queued_by_kind", *_SCOPE, "kind", "seq", where=_QUEUED),
)

tags = Table(
    "tags",
    metadata,
    Column("seq", BigInteger, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("value", Text, nullable=False),
    Index("tags_by_value", "key", "value", "seq"),
    sqlite_with_rowid=False,
)

# Apart from the record, which every report and heartbeat rewrites.
inputs = Table("inputs", metadata, _number_key("seq"), Column("value", LargeBinary, nullable=False))
checkpoints = Table(
    "checkpoints", metadata, _number_key("seq"), Column("value", LargeBinary, nullable=False)
)

events = Table(
    "events",
    metadata,
    _number_key("revision"),
    Column("seq", BigInteger, nullable=False),
    *_scope(),
    Column("id", Text, nullable=False),
    Column("group_id", Text),
    Column("ending", Boolean, nullable=False),
    Column("at", BigInteger, nullable=False),
    # A runwatch.v1.Event, as it is sent.
    Column("body", LargeBinary, nullable=False),
    Index("events_by_operation", "seq", "revision"),
)

requests = Table(
    "requests",
    metadata,
    # A digest of the scope, the token's name and the request_id.
    Column("key", LargeBinary, primary_key=True),
    Column("content", LargeBinary, nullable=False),
    Column("effect", LargeBinary, nullable=False),
    # Null for a grant, which is remembered for good.
    Column("forget_at", BigInteger),
    _partial_index("requests_by_age", "forget_at", where="forget_at IS NOT NULL"),
)

# Decimal strings: over a scope's life the sums have no upper bound.
balances = Table(
    "balances",
    metadata,
    *_scope(primary_key=True),
    Column("granted", Text, nullable=False),
    Column("net_charged", Text, nullable=False),
)

# The one with the highest number signs.
receipt_keys = Table(
    "receipt_keys",
    metadata,
    _number_key("number"),
    Column("private_key", LargeBinary, nullable=False),
)

# Revoked tokens stay: a database that ever had one never serves without.
tokens = Table(
    "tokens",
    metadata,
    Column("sha256", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("workspaces", JSON, nullable=False),
    Column("environments", JSON, nullable=False),
    Column("permissions", JSON, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("revoked_at", BigInteger),
)
