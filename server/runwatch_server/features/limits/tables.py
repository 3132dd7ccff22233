"""The tables of locks."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Index,
    Table,
    Text,
    false,
)

from runwatch_server.sql.schema import (
    SCOPE,
    metadata,
    partial_index,
    scope,
    texts,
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
    *scope(),
    *texts("id", "name", "group_id"),
    # Set while the lock is kept for it.
    Column("kept_until", BigInteger),
    Index("lock_requests_by_rank", "rank"),
    Index("lock_requests_by_scope", *SCOPE, "rank"),
    Index("lock_requests_by_name", *SCOPE, "name", "rank"),
    Index("lock_requests_by_group", *SCOPE, "group_id", "rank"),
    partial_index("kept_locks_by_gate", "gate", "rank", where=_KEPT),
    partial_index("kept_locks_by_group", "group_id", *SCOPE, where=_KEPT),
    partial_index("kept_locks_by_expiry", "kept_until", where=_KEPT),
)
