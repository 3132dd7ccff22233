"""The tables of locks and of accounts' slots."""

import sqlalchemy as sa

from runwatch_server.sql import schema
from runwatch_server.sql.schema import SCOPE, index, required, table

# A row for each lock that active work holds, under the name of its gate.
locks = table(
    "locks",
    sa.Column("gate", sa.Text, primary_key=True),
    # Only reports without a claim can make it more than one.
    required("holders", sa.BigInteger),
    required("holder_id", sa.Text),
    required("winding_down", sa.Boolean, sa.false()),
    sqlite_with_rowid=False,
)

_KEPT = "kept_until IS NOT NULL"

# For queued work that needs several locks, a row for each of them.
lock_requests = table(
    "lock_requests",
    sa.Column("seq", sa.BigInteger, primary_key=True),
    sa.Column("gate", sa.Text, primary_key=True),
    required("rank", sa.BigInteger),
    *schema.scope(),
    *schema.texts("id", "name", "group_id"),
    # Set while the lock is kept for it.
    sa.Column("kept_until", sa.BigInteger),
    # The name of its account's gate, if it has an account.
    sa.Column("account_gate", sa.Text),
    index("lock_requests_by_rank", "rank"),
    index("lock_requests_by_scope", *SCOPE, "rank"),
    index("lock_requests_by_name", *SCOPE, "name", "rank"),
    index("lock_requests_by_group", *SCOPE, "group_id", "rank"),
    index("kept_locks_by_gate", "gate", "rank", where=_KEPT),
    index("kept_locks_by_group", "group_id", *SCOPE, where=_KEPT),
    index("kept_locks_by_account", "account_gate", where=_KEPT),
    index("kept_locks_by_expiry", "kept_until", where=_KEPT),
)

# A row for each account that has a limit or takes a slot. That with no name has the default.
accounts = table(
    "accounts",
    *schema.scope(primary_key=True),
    sa.Column("account", sa.Text, primary_key=True),
    required("active", sa.BigInteger),
    sa.Column("max_parallel", sa.BigInteger),
    sqlite_with_rowid=False,
)
