"""The schema as it is today. A change here needs a migration; a test compares the two.

Times are microseconds since 1970, by the stored clock of clock.py.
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
    PrimaryKeyConstraint,
    SmallInteger,
    Table,
    Text,
    false,
    text,
)
from sqlalchemy.dialects.postgresql import JSONB

# The latest migration. A running server that finds another in the database stops serving.
FORMAT = "0003"
# Alembic's table has our own name, so that the database may hold another Alembic project too.
VERSION_TABLE = "runwatch_version"

metadata = MetaData()


def _number_key(name: str) -> Column[int]:
    # Only a key spelt INTEGER is SQLite's row id, which saves an index.
    number = BigInteger().with_variant(Integer(), "sqlite")
    return Column(name, number, primary_key=True, autoincrement=False)


def _numbers(*names: str) -> list[Column[int]]:
    return [Column(name, BigInteger, nullable=False) for name in names]


def _partial_index(name: str, *columns: str, where: str) -> Index:
    return Index(name, *columns, sqlite_where=text(where), postgresql_where=text(where))


def _scope(**options: Any) -> tuple[Column[str], Column[str]]:
    return (
        Column("workspace", Text, nullable=False, **options),
        Column("environment", Text, nullable=False, **options),
    )


# One row. Every write locks it first and holds it until commit, so revisions rise in
# commit order.
counter = Table(
    "counter",
    metadata,
    _number_key("id"),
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

# Each step of the wall clock, with how far the stored clock is ahead of it from then on.
clock_steps = Table("clock_steps", metadata, _number_key("at"), *_numbers("clock_offset"))

_SCOPE = ("workspace", "environment")
_UNFINISHED = "ended_revision IS NULL"

# `record` is the truth, and parts/rows.py derives the other columns from it. It stays the last
# column, because SQLite reads through a large value to reach those after it.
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
    # Its first timer, apart from its lease. Finished work has one only while it winds down.
    Column("deadline", BigInteger),
    Column("spec_digest", LargeBinary, nullable=False),
    Column("record", LargeBinary, nullable=False),
    Index("operations_by_id", "id", *_SCOPE, unique=True),
    Index("operations_by_scope", *_SCOPE, "seq"),
    Index("operations_by_name", *_SCOPE, "name", "seq"),
    Index("operations_by_state", *_SCOPE, "state", "seq"),
    _partial_index("operations_by_group", "group_id", *_SCOPE, "seq", where="group_id IS NOT NULL"),
    _partial_index("operations_by_deadline", "deadline", where="deadline IS NOT NULL"),
    _partial_index("operations_by_ending", "ended_at", "seq", where="ended_at IS NOT NULL"),
    _partial_index("unfinished", "seq", where=_UNFINISHED),
    _partial_index(
        "unfinished_by_group",
        *("group_id", *_SCOPE, "seq"),
        where=f"{_UNFINISHED} AND group_id IS NOT NULL",
    ),
)

# A row for each claim. It is the truth about the lease, so a renewal leaves the record alone.
leases = Table(
    "leases",
    metadata,
    _number_key("seq"),
    Column("token", Text, nullable=False),
    Column("length", BigInteger, nullable=False),
    Column("heard_at", BigInteger, nullable=False),
    Column("expires_at", BigInteger, nullable=False),
    Column("unconfirmed", Boolean, nullable=False),
    Column("cancel_requested", Boolean, nullable=False),
    Index("leases_by_expiry", "expires_at"),
)

# A row for each queued operation. parts/queue.py describes the statuses.
queue = Table(
    "queue",
    metadata,
    _number_key("seq"),
    Column("rank", BigInteger, nullable=False),
    Column("status", SmallInteger, nullable=False),
    *_scope(),
    Column("kind", SmallInteger, nullable=False),
    Column("name", Text, nullable=False),
    Column("group_id", Text),
    # Set exactly while it is delayed.
    Column("due_at", BigInteger),
    # The one group or lock, of those that may block it, at which it waits.
    Column("gate", Text),
    Index("queue_by_status", "status", "rank"),
    Index("queue_by_scope", "status", *_SCOPE, "rank"),
    Index("queue_by_name", "status", *_SCOPE, "name", "rank"),
    Index("queue_by_kind", "status", *_SCOPE, "kind", "rank"),
    _partial_index(
        "queue_by_group", "status", *_SCOPE, "group_id", "rank", where="group_id IS NOT NULL"
    ),
    _partial_index("queue_by_due_time", "due_at", where="due_at IS NOT NULL"),
    _partial_index("queue_by_gate", "status", "gate", "rank", where="gate IS NOT NULL"),
    _partial_index(
        "queue_by_gate_and_name", "status", "gate", "name", "rank", where="gate IS NOT NULL"
    ),
)

# A row for each gate that blocks nothing now and has work waiting, with that work's first rank.
open_gates = Table(
    "open_gates",
    metadata,
    Column("gate", Text, primary_key=True),
    *_scope(),
    Column("head", BigInteger, nullable=False),
    # The last rank that may pass. A kept lock lets nothing through that comes after its keeper.
    Column("last", BigInteger, nullable=False, server_default=str(2**63 - 1)),
    Index("open_gates_by_head", "head"),
    Index("open_gates_by_scope", *_SCOPE, "head"),
    sqlite_with_rowid=False,
)

# A row for each lock that active work holds, under the name of its gate.
locks = Table(
    "locks",
    metadata,
    Column("gate", Text, primary_key=True),
    # Only reports without a claim can make it more than one.
    Column("holders", BigInteger, nullable=False),
    Column("holder_id", Text, nullable=False),
    Column("winding_down", Boolean, nullable=False, server_default=false()),
    sqlite_with_rowid=False,
)

_KEPT = "kept_until IS NOT NULL"

# For queued work that needs several locks, a row for each of them.
lock_requests = Table(
    "lock_requests",
    metadata,
    Column("seq", BigInteger, primary_key=True),
    Column("gate", Text, primary_key=True),
    Column("rank", BigInteger, nullable=False),
    *_scope(),
    *(Column(name, Text, nullable=False) for name in ("id", "name", "group_id")),
    # Set while the lock is kept for it.
    Column("kept_until", BigInteger),
    Index("lock_requests_by_rank", "rank"),
    Index("lock_requests_by_scope", *_SCOPE, "rank"),
    Index("lock_requests_by_name", *_SCOPE, "name", "rank"),
    Index("lock_requests_by_group", *_SCOPE, "group_id", "rank"),
    _partial_index("kept_locks_by_gate", "gate", "rank", where=_KEPT),
    _partial_index("kept_locks_by_group", "group_id", *_SCOPE, where=_KEPT),
    _partial_index("kept_locks_by_expiry", "kept_until", where=_KEPT),
)

# The running totals of each group, and under an empty group_id those of each whole scope.
# The row whose key is empty altogether has those of the whole database.
tallies = Table(
    "tallies",
    metadata,
    Column("group_id", Text, primary_key=True),
    *_scope(primary_key=True),
    # When its budget needs a timer.
    Column("deadline", BigInteger),
    # A StoredTally.
    Column("data", LargeBinary, nullable=False),
    _partial_index("tallies_by_deadline", "deadline", where="deadline IS NOT NULL"),
    sqlite_with_rowid=False,
)

# Recent news that is no event, for other replicas: a JSON list of channels for each commit.
signals = Table(
    "signals", metadata, _number_key("number"), Column("channels", Text, nullable=False)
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

# Apart from the record, which every report rewrites.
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
    # A runwatch.v1.Event as it is sent. Where the scope and the id are empty, it is an EventDelta
    # on the operation's previous event. An operation's oldest stored event is always whole.
    Column("data", LargeBinary, nullable=False),
    Index("events_by_operation", "seq", "revision"),
)

# A row for each operation that has output. Its chunks and points share one rising position, and
# its text, of all streams together, is also counted in bytes.
outputs = Table(
    "outputs",
    metadata,
    _number_key("seq"),
    Column("position", BigInteger, nullable=False),
    # Text before `text_start` has been dropped, though its blocks may not be deleted yet.
    *_numbers("text_end", "text_start"),
    # How many of each it keeps.
    *_numbers("points", "series"),
    # When the operation ended, or 0 if it has been deleted. Null once only this row is left.
    Column("ended_at", BigInteger),
    # The position of its last chunk, and the bytes that all its blocks have taken in storage.
    Column("text_position", BigInteger, nullable=False, server_default="0"),
    Column("stored_end", BigInteger, nullable=False, server_default="0"),
    # As JSON, the positions that it skipped after restores and failovers.
    Column("gaps", Text, nullable=False, server_default="[]"),
    _partial_index("outputs_by_ending", "ended_at", where="ended_at IS NOT NULL"),
)

# Consecutive chunks of one Append. `position` and the two ends are those after the last.
text_blocks = Table(
    "text_blocks",
    metadata,
    *_numbers("seq", "position", "text_end"),
    Column("attempt", Integer, nullable=False),
    # This time is the wall clock's.
    *_numbers("at", "stored_end"),
    # A TextBlock.
    Column("data", LargeBinary, nullable=False),
    Column("claim", Integer, nullable=False, server_default="0"),
    PrimaryKeyConstraint("seq", "text_end"),
    Index("text_blocks_by_position", "seq", "position"),
)

# A day's Appends: their request ids, and what tells a reader how much text it has missed.
appends = Table(
    "appends",
    metadata,
    *_numbers("seq", "position", "text_end", "at"),
    Column("key", LargeBinary),
    Column("content", LargeBinary),
    PrimaryKeyConstraint("seq", "position"),
    _partial_index("appends_by_key", "key", where="key IS NOT NULL"),
    Index("appends_by_age", "at"),
    sqlite_with_rowid=False,
)

# Each series numbers its points from 0, and keeps those from `start` up to `stop`.
series = Table(
    "series",
    metadata,
    Column("seq", BigInteger, primary_key=True),
    Column("name", Text, primary_key=True),
    *_numbers("id", "start", "stop"),
    # The summaries that are not yet complete, one for each level.
    Column("partials", LargeBinary, nullable=False),
)

# At level 0 a runwatch.v1.Point, and above that a summary, as summaries.py describes.
points = Table(
    "points",
    metadata,
    Column("seq", BigInteger, nullable=False),
    Column("level", SmallInteger, nullable=False),
    # A summary has the position of its first point.
    *_numbers("position", "series", "number"),
    Column("data", LargeBinary, nullable=False),
    PrimaryKeyConstraint("seq", "position", "level"),
    Index("points_by_number", "series", "seq", "level", "number"),
    sqlite_with_rowid=False,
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

# Points are decimal strings here, since over an account's life the sums have no upper bound.
balances = Table(
    "balances",
    metadata,
    *_scope(primary_key=True),
    Column("account", Text, primary_key=True),
    # It is random, and keys the entries so that a purged account can be renamed in one step.
    Column("id", BigInteger, nullable=False),
    Column("entries", BigInteger, nullable=False),
    Column("granted", Text, nullable=False),
    Column("net_charged", Text, nullable=False),
    sqlite_with_rowid=False,
)

entries = Table(
    "entries",
    metadata,
    *_numbers("balance_id", "number"),
    # That of its operation, by which a purge finds it.
    Column("seq", BigInteger),
    Column("reason", Text, nullable=False),
    # The rest of the runwatch.v1.Entry.
    Column("data", LargeBinary, nullable=False),
    PrimaryKeyConstraint("balance_id", "number"),
    _partial_index("entries_by_operation", "seq", where="seq IS NOT NULL"),
    sqlite_with_rowid=False,
)

# A row for each operation that has had cost or points. It outlives the operation.
usage = Table(
    "usage",
    metadata,
    _number_key("seq"),
    *_scope(),
    *(Column(name, Text, nullable=False) for name in ("id", "name", "group_id", "account")),
    Column("kind", SmallInteger, nullable=False),
    Column("state", SmallInteger, nullable=False),
    # The span of its items, which has no end while a machine is up.
    *_numbers("first_at", "last_at"),
    # The sums of its items. The cost is cut into parts that SQL can add up without overflow.
    *_numbers("cost_high", "cost_middle", "cost_low", "points"),
    # The keys are percent-encoded, so that any can be part of a JSON path.
    Column("tags", Text().with_variant(JSONB(), "postgresql"), nullable=False),
    # parts/usage.py says how these three find the rows of a period.
    Column("anchor", BigInteger, nullable=False, server_default="0"),
    Column("radius", SmallInteger, nullable=False, server_default="0"),
    Column("open_ended", Boolean, nullable=False, server_default=false()),
    Column("erased", Boolean, nullable=False, server_default=false()),
    Index("usage_by_time", *_SCOPE, "anchor", "seq"),
    _partial_index("usage_by_radius", *_SCOPE, "radius", "anchor", "seq", where="radius <> 0"),
    _partial_index("open_ended_usage", *_SCOPE, "seq", where="open_ended"),
    _partial_index("erased_usage", *_SCOPE, "seq", where="erased"),
)

# A row for each operation that a purge has erased, until it has looked for the labels in usage.
erasures = Table(
    "erasures",
    metadata,
    *_scope(primary_key=True),
    Column("seq", BigInteger, primary_key=True),
    # As JSON, its labels, if more than its row of usage was left of it.
    Column("labels", Text, nullable=False),
)

# An amount at one time, or from `at` on a rate for each microsecond, in lifecycle/cost.py's units.
usage_items = Table(
    "usage_items",
    metadata,
    *_numbers("seq", "number", "at"),
    Column("until", BigInteger),
    Column("spend_key", Text, nullable=False),
    Column("amount", Text, nullable=False),
    Column("points", BigInteger, nullable=False),
    PrimaryKeyConstraint("seq", "number"),
    sqlite_with_rowid=False,
)

# How much the line of a scope's cost, fixed + rate * time, changed in each quarter of an hour on
# the wall clock. A step of that clock also begins a new row.
spending = Table(
    "spending",
    metadata,
    *_scope(primary_key=True),
    Column("start", BigInteger, primary_key=True),
    Column("fixed", Text, nullable=False),
    Column("rate", Text, nullable=False),
    sqlite_with_rowid=False,
)

webhooks = Table(
    "webhooks",
    metadata,
    Column("id", Text, primary_key=True),
    *_scope(),
    # The first row of the outbox that it has yet to make a delivery of, if there is one.
    Column("unread", BigInteger),
    # When it next has something to do.
    Column("due_at", BigInteger),
    # A StoredWebhook.
    Column("data", LargeBinary, nullable=False),
    Index("webhooks_by_scope", *_SCOPE),
    _partial_index("webhooks_by_unread", "unread", where="unread IS NOT NULL"),
    _partial_index("webhooks_by_due_time", "due_at", where="due_at IS NOT NULL"),
)

# What webhooks are to be told, written once for all of them in the commit that caused it.
outbox = Table(
    "outbox",
    metadata,
    # Its time, or the next free number. So one that a failover lost is not given out again.
    _number_key("number"),
    *_scope(),
    Column("type", Text, nullable=False),
    # These are null and empty for a group's warning.
    Column("seq", BigInteger),
    Column("operation_id", Text, nullable=False),
    # The ids of the webhooks that it is for, with spaces between.
    Column("recipients", Text, nullable=False),
    Column("truncated", Boolean, nullable=False),
    # A runwatch.v1.Event or a runwatch.v1.Group.
    Column("data", LargeBinary, nullable=False),
    Index("outbox_by_scope", *_SCOPE, "number"),
    _partial_index("outbox_by_operation", "seq", where="seq IS NOT NULL"),
)

# How far a row of the outbox has come for one webhook.
deliveries = Table(
    "deliveries",
    metadata,
    Column("number", BigInteger, primary_key=True),
    Column("webhook_id", Text, primary_key=True),
    Column("state", SmallInteger, nullable=False),
    # Set exactly while it is pending. During an attempt it is the end of the sender's lease.
    Column("due_at", BigInteger),
    # `failures` counts only since it was last made pending, and sets the next delay.
    *_numbers("attempts", "failures", "last_status"),
    Column("last_error", Text, nullable=False),
    Index("deliveries_by_state", "webhook_id", "state", "number"),
    _partial_index(
        "deliveries_by_due_time", "webhook_id", "due_at", "number", where="due_at IS NOT NULL"
    ),
    sqlite_with_rowid=False,
)

# The one with the highest number signs.
receipt_keys = Table(
    "receipt_keys",
    metadata,
    _number_key("number"),
    Column("private_key", LargeBinary, nullable=False),
)

# One row. Replacing its secret ends every ticket.
ticket_key = Table(
    "ticket_key", metadata, _number_key("id"), Column("secret", LargeBinary, nullable=False)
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
