"""The kernel's tables."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Index,
    LargeBinary,
    SmallInteger,
    Table,
    Text,
)

from runwatch_server.sql.schema import (
    SCOPE,
    metadata,
    number_key,
    numbers,
    partial_index,
    scope,
)

# Each step of the wall clock, with how far the stored clock is ahead of it from then on.
clock_steps = Table("clock_steps", metadata, number_key("at"), *numbers("clock_offset"))

_UNFINISHED = "ended_revision IS NULL"

# `record` is the truth, and records/rows.py derives the other columns from it. It stays the last
# column, because SQLite reads through a large value to reach those after it.
operations = Table(
    "operations",
    metadata,
    # The revision that created it.
    number_key("seq"),
    *scope(),
    Column("id", Text, nullable=False),
    Column("kind", SmallInteger, nullable=False),
    Column("name", Text, nullable=False),
    Column("group_id", Text),
    Column("state", SmallInteger, nullable=False),
    Column("revision", BigInteger, nullable=False),
    Column("ended_revision", BigInteger),
    Column("ended_at", BigInteger),
    # Its first timer, apart from its lease. Finished work has one only while it winds down.
    Column("deadline", BigInteger),
    Column("spec_digest", LargeBinary, nullable=False),
    Column("record", LargeBinary, nullable=False),
    Index("operations_by_id", "id", *SCOPE, unique=True),
    Index("operations_by_scope", *SCOPE, "seq"),
    Index("operations_by_name", *SCOPE, "name", "seq"),
    Index("operations_by_state", *SCOPE, "state", "seq"),
    partial_index("operations_by_group", "group_id", *SCOPE, "seq", where="group_id IS NOT NULL"),
    partial_index("operations_by_deadline", "deadline", where="deadline IS NOT NULL"),
    partial_index("operations_by_ending", "ended_at", "seq", where="ended_at IS NOT NULL"),
    partial_index("unfinished", "seq", where=_UNFINISHED),
    partial_index(
        "unfinished_by_group",
        *("group_id", *SCOPE, "seq"),
        where=f"{_UNFINISHED} AND group_id IS NOT NULL",
    ),
)

# A row for each claim. It is the truth about the lease, so a renewal leaves the record alone.
leases = Table(
    "leases",
    metadata,
    number_key("seq"),
    Column("token", Text, nullable=False),
    Column("length", BigInteger, nullable=False),
    Column("heard_at", BigInteger, nullable=False),
    Column("expires_at", BigInteger, nullable=False),
    Column("unconfirmed", Boolean, nullable=False),
    Column("cancel_requested", Boolean, nullable=False),
    Index("leases_by_expiry", "expires_at"),
)

# A row for each queued operation. queue/entries.py describes the statuses.
queue = Table(
    "queue",
    metadata,
    number_key("seq"),
    Column("rank", BigInteger, nullable=False),
    Column("status", SmallInteger, nullable=False),
    *scope(),
    Column("kind", SmallInteger, nullable=False),
    Column("name", Text, nullable=False),
    Column("group_id", Text),
    # Set exactly while it is delayed.
    Column("due_at", BigInteger),
    # The one group or lock, of those that may block it, at which it waits.
    Column("gate", Text),
    Index("queue_by_status", "status", "rank"),
    Index("queue_by_scope", "status", *SCOPE, "rank"),
    Index("queue_by_name", "status", *SCOPE, "name", "rank"),
    Index("queue_by_kind", "status", *SCOPE, "kind", "rank"),
    partial_index(
        "queue_by_group", "status", *SCOPE, "group_id", "rank", where="group_id IS NOT NULL"
    ),
    partial_index("queue_by_due_time", "due_at", where="due_at IS NOT NULL"),
    partial_index("queue_by_gate", "status", "gate", "rank", where="gate IS NOT NULL"),
    partial_index(
        "queue_by_gate_and_name", "status", "gate", "name", "rank", where="gate IS NOT NULL"
    ),
)

# A row for each gate that blocks nothing now and has work waiting, with that work's first rank.
open_gates = Table(
    "open_gates",
    metadata,
    Column("gate", Text, primary_key=True),
    *scope(),
    Column("head", BigInteger, nullable=False),
    # The last rank that may pass. A kept lock lets nothing through that comes after its keeper.
    Column("last", BigInteger, nullable=False, server_default=str(2**63 - 1)),
    Index("open_gates_by_head", "head"),
    Index("open_gates_by_scope", *SCOPE, "head"),
    sqlite_with_rowid=False,
)

# The running totals of each group, and under an empty group_id those of each whole scope.
# The row whose key is empty altogether has those of the whole database.
tallies = Table(
    "tallies",
    metadata,
    Column("group_id", Text, primary_key=True),
    *scope(primary_key=True),
    # When its budget needs a timer.
    Column("deadline", BigInteger),
    # A StoredTally.
    Column("data", LargeBinary, nullable=False),
    partial_index("tallies_by_deadline", "deadline", where="deadline IS NOT NULL"),
    sqlite_with_rowid=False,
)

# Recent news that is no event, for other replicas: a JSON list of channels for each commit.
signals = Table("signals", metadata, number_key("number"), Column("channels", Text, nullable=False))

tags = Table(
    "tags",
    metadata,
    Column("seq", BigInteger, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("value", Text, nullable=False),
    Index("tags_by_value", "key", "value", "seq"),
    sqlite_with_rowid=False,
)

# Apart from the record, which every report rewrites.
inputs = Table("inputs", metadata, number_key("seq"), Column("value", LargeBinary, nullable=False))
checkpoints = Table(
    "checkpoints", metadata, number_key("seq"), Column("value", LargeBinary, nullable=False)
)

events = Table(
    "events",
    metadata,
    number_key("revision"),
    Column("seq", BigInteger, nullable=False),
    *scope(),
    Column("id", Text, nullable=False),
    Column("group_id", Text),
    Column("ending", Boolean, nullable=False),
    Column("at", BigInteger, nullable=False),
    # A runwatch.v1.Event as it is sent. Where the scope and the id are empty, it is an EventDelta
    # on the operation's previous event. An operation's oldest stored event is always whole.
    Column("data", LargeBinary, nullable=False),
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
    partial_index("requests_by_age", "forget_at", where="forget_at IS NOT NULL"),
)

# One row. Replacing its secret ends every ticket.
ticket_key = Table(
    "ticket_key", metadata, number_key("id"), Column("secret", LargeBinary, nullable=False)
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
    Column("expires_at", BigInteger),
)
