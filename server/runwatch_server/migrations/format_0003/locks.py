"""Locks can be kept for work that needs several, and say when their holder is winding down."""

import sqlalchemy as sa

from runwatch_server.migrations.schema import (
    SCOPE,
    add_column,
    index,
    new_table,
    optional,
    required,
)

_NO_RANK = str(2**63 - 1)


def upgrade() -> None:
    add_column("locks", "winding_down", sa.Boolean, sa.false())
    add_column("open_gates", "last", sa.BigInteger, _NO_RANK)
    # Work that is queued already gets its rows when a claim first finds it blocked.
    new_table(
        "lock_requests",
        *required(seq=sa.BigInteger, gate=sa.Text, rank=sa.BigInteger),
        *required(workspace=sa.Text, environment=sa.Text),
        *required(id=sa.Text, name=sa.Text, group_id=sa.Text),
        *optional(kept_until=sa.BigInteger, account_gate=sa.Text),
        sa.PrimaryKeyConstraint("seq", "gate"),
    )
    table, kept = "lock_requests", "kept_until IS NOT NULL"
    index("lock_requests_by_rank", table, "rank")
    index("lock_requests_by_scope", table, *SCOPE, "rank")
    index("lock_requests_by_name", table, *SCOPE, "name", "rank")
    index("lock_requests_by_group", table, *SCOPE, "group_id", "rank")
    index("kept_locks_by_gate", table, "gate", "rank", where=kept)
    index("kept_locks_by_group", table, "group_id", *SCOPE, where=kept)
    index("kept_locks_by_account", table, "account_gate", where=kept)
    index("kept_locks_by_expiry", table, "kept_until", where=kept)
