"""The kernel's tables."""

import sqlalchemy as sa

from runwatch_server.sql import schema
from runwatch_server.sql.schema import SCOPE, index, required, table

# Each step of the wall clock, with how far the stored clock is ahead of it from then on.
clock_steps = table("clock_steps", schema.number_key("at"), required("clock_offset", sa.BigInteger))

_UNFINISHED = "ended_revision IS NULL"

# `record` is the truth, and records/rows.py derives the other columns from it. It stays the last
# column, because SQLite reads through a large value to reach those after it.
operations = table(
    "operations",
    # The revision that created it.
    schema.number_key("seq"),
    *schema.scope(),
    required("id", sa.Text),
    required("kind", sa.SmallInteger),
    required("name", sa.Text),
    sa.Column("group_id", sa.Text),
    required("state", sa.SmallInteger),
    required("revision", sa.BigInteger),
    sa.Column("ended_revision", sa.BigInteger),
    sa.Column("ended_at", sa.BigInteger),
    # Its first timer, apart from its lease. Finished work has one only while it winds down.
    sa.Column("deadline", sa.BigInteger),
    required("spec_digest", sa.LargeBinary),
    required("record", sa.LargeBinary),
    index("operations_by_id", "id", *SCOPE, unique=True),
    index("operations_by_scope", *SCOPE, "seq"),
    index("operations_by_name", *SCOPE, "name", "seq"),
    index("operations_by_state", *SCOPE, "state", "seq"),
    index("operations_by_group", "group_id", *SCOPE, "seq", where="group_id IS NOT NULL"),
    index("operations_by_deadline", "deadline", where="deadline IS NOT NULL"),
    index("operations_by_ending", "ended_at", "seq", where="ended_at IS NOT NULL"),
    index("endings_by_state", *SCOPE, "state", "ended_at", "seq", where="ended_at IS NOT NULL"),
    index("unfinished", "seq", where=_UNFINISHED),
    index(
        "unfinished_by_group",
        *("group_id", *SCOPE, "seq"),
        where=f"{_UNFINISHED} AND group_id IS NOT NULL",
    ),
)

# A row for each claim. It is the truth about the lease, so a renewal leaves the record alone.
leases = table(
    "leases",
    schema.number_key("seq"),
    required("token", sa.Text),
    required("length", sa.BigInteger),
    required("heard_at", sa.BigInteger),
    required("expires_at", sa.BigInteger),
    required("unconfirmed", sa.Boolean),
    required("cancel_requested", sa.Boolean),
    # These three are as in StoredClaim.
    required("worker", sa.BigInteger, "0"),
    required("session", sa.BigInteger, "0"),
    required("call", sa.BigInteger, "0"),
    index("leases_by_expiry", "expires_at"),
    index("leases_by_call", "session", "call", where="call > 0"),
)

# A row for each worker that has been heard lately, or still holds a claim.
workers = table(
    "workers",
    schema.number_key("number"),
    required("name", sa.Text),
    *schema.scope(),
    *schema.numbers("places", "active", "waiting", "stopping", "started_at", "heard_at"),
    required("draining", sa.Boolean),
    # A Demand, unless it asks for no queued work.
    sa.Column("demand", sa.LargeBinary),
    index("workers_by_name", "name", "number"),
    index("workers_by_scope", *SCOPE, where="demand IS NOT NULL"),
    index("workers_by_silence", "heard_at", where="active = 0"),
)

# The last call that each session has given up on, for as long as that call could still arrive.
sessions = table(
    "sessions",
    schema.number_key("number"),
    *schema.numbers("settled_call", "settled_at"),
    index("sessions_by_age", "settled_at"),
)

# The statuses in the queue. Reserved work keeps its own while it is delayed or waits at a gate.
READY, DELAYED, GATED, RESERVED = range(4)
_LEADING = ("status", "account_number")
_GROUPED, _GATED = "group_id IS NOT NULL", "gate IS NOT NULL"

# A row for each queued operation, as queue/entries.py describes.
queue = table(
    "queue",
    schema.number_key("seq"),
    required("rank", sa.BigInteger),
    required("status", sa.SmallInteger),
    *schema.scope(),
    required("kind", sa.SmallInteger),
    required("name", sa.Text),
    sa.Column("group_id", sa.Text),
    # Set exactly while it is delayed.
    sa.Column("due_at", sa.BigInteger),
    # The one group or lock, of those that may block it, at which it waits.
    sa.Column("gate", sa.Text),
    required("account", sa.Text, ""),
    required("account_number", sa.BigInteger, "0"),
    # A claim scans the work of one account at a time.
    index("queue_by_status", *_LEADING, "rank"),
    index("queue_by_scope", *_LEADING, *SCOPE, "rank"),
    index("queue_by_name", *_LEADING, *SCOPE, "name", "rank"),
    index("queue_by_kind", *_LEADING, *SCOPE, "kind", "rank"),
    index("queue_by_group", *_LEADING, *SCOPE, "group_id", "rank", where=_GROUPED),
    index("queue_by_gate", *_LEADING, "gate", "rank", where=_GATED),
    index("queue_by_gate_and_name", *_LEADING, "gate", "name", "rank", where=_GATED),
    index("queue_by_due_time", "due_at", where="due_at IS NOT NULL"),
    # These two span all accounts. A claim's scans do not ask for `due_at`, so they cannot use them.
    index(
        "due_by_group", "status", *SCOPE, "group_id", "rank", where=f"{_GROUPED} AND due_at IS NULL"
    ),
    index("due_by_gate", "status", "gate", "rank", where=f"{_GATED} AND due_at IS NULL"),
)

# A row for each subqueue that has work, as queue/subqueues.py describes.
subqueues = table(
    "subqueues",
    schema.number_key("number"),
    *schema.scope(),
    *schema.texts("name", "account"),
    *schema.numbers("start", "account_number", "turn"),
    index("subqueues_by_turn", "turn"),
    index("subqueues_by_scope", *SCOPE, "turn"),
    index("subqueues_by_account", "account_number", "turn"),
    index("subqueues_by_name", *SCOPE, "name", "turn"),
)

# For a name and a priority, the revision at which work with no account last went ahead of others.
plain_turns = table(
    "plain_turns",
    schema.number_key("number"),
    required("revision", sa.BigInteger),
    index("plain_turns_by_age", "revision"),
)

# A row for each gate that blocks nothing now and has work waiting, with that work's first rank.
open_gates = table(
    "open_gates",
    sa.Column("gate", sa.Text, primary_key=True),
    *schema.scope(),
    required("head", sa.BigInteger),
    # The last rank that may pass. A kept lock lets nothing through that comes after its keeper.
    required("last", sa.BigInteger, str(2**63 - 1)),
    index("open_gates_by_head", "head"),
    index("open_gates_by_scope", *SCOPE, "head"),
    sqlite_with_rowid=False,
)

# The running totals of each owner, whose id is in group_id: of groups, trees and whole scopes.
# The row whose key is empty altogether has those of the whole database.
tallies = table(
    "tallies",
    sa.Column("group_id", sa.Text, primary_key=True),
    *schema.scope(primary_key=True),
    # When its budget or its cancel needs a timer.
    sa.Column("deadline", sa.BigInteger),
    # A StoredTally.
    required("data", sa.LargeBinary),
    index("tallies_by_deadline", "deadline", where="deadline IS NOT NULL"),
    sqlite_with_rowid=False,
)

# For unfinished work, a row for each tree that it is in and for each group of its ancestors.
memberships = table(
    "memberships",
    sa.Column("seq", sa.BigInteger, primary_key=True),
    sa.Column("group_id", sa.Text, primary_key=True),
    *schema.scope(),
    index("memberships_by_owner", "group_id", *SCOPE, "seq"),
)

# Recent news that is no event, for other replicas: a JSON list of channels for each commit.
signals = table("signals", schema.number_key("number"), required("channels", sa.Text))

tags = table(
    "tags",
    sa.Column("seq", sa.BigInteger, primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    required("value", sa.Text),
    index("tags_by_value", "key", "value", "seq"),
    sqlite_with_rowid=False,
)

# Apart from the record, which every report rewrites.
inputs = table("inputs", schema.number_key("seq"), required("value", sa.LargeBinary))
checkpoints = table("checkpoints", schema.number_key("seq"), required("value", sa.LargeBinary))

events = table(
    "events",
    schema.number_key("revision"),
    required("seq", sa.BigInteger),
    *schema.scope(),
    required("id", sa.Text),
    sa.Column("group_id", sa.Text),
    required("ending", sa.Boolean),
    required("at", sa.BigInteger),
    # A runwatch.v1.Event as it is sent. Where the scope and the id are empty, it is an EventDelta
    # on the operation's previous event. An operation's oldest stored event is always whole.
    required("data", sa.LargeBinary),
    index("events_by_operation", "seq", "revision"),
)

requests = table(
    "requests",
    # A digest of the scope, the token's name and the request_id.
    sa.Column("key", sa.LargeBinary, primary_key=True),
    required("content", sa.LargeBinary),
    required("effect", sa.LargeBinary),
    # Null for a grant, which is remembered for good.
    sa.Column("forget_at", sa.BigInteger),
    index("requests_by_age", "forget_at", where="forget_at IS NOT NULL"),
)

# One row. Replacing its secret ends every ticket.
ticket_key = table("ticket_key", schema.number_key("id"), required("secret", sa.LargeBinary))

# Revoked tokens stay: a database that ever had one never serves without.
tokens = table(
    "tokens",
    sa.Column("sha256", sa.Text, primary_key=True),
    required("name", sa.Text),
    required("workspaces", sa.JSON),
    required("environments", sa.JSON),
    required("permissions", sa.JSON),
    required("created_at", sa.BigInteger),
    sa.Column("revoked_at", sa.BigInteger),
    sa.Column("expires_at", sa.BigInteger),
)
