"""Leases, the queue and totals get tables of their own, and the counter tracks clock and timeline.

backfill.py fills the new tables from the records afterwards. Two columns are renamed so that a
server of format 0001 that is still running fails, instead of misreading what it finds.
"""

import sqlalchemy as sa
from alembic import op

from runwatch_server.migrations.schema import SCOPE, index, number_key, optional, required


def upgrade() -> None:
    op.execute("ALTER TABLE counter RENAME COLUMN floor TO compacted")
    op.execute("ALTER TABLE events RENAME COLUMN body TO data")
    for name in (
        "stall_began_at",
        "stall_ended_at",
        "clock_offset",
        "timeline",
        "signal",
        "purges",
    ):
        op.add_column("counter", sa.Column(name, sa.BigInteger, nullable=False, server_default="0"))
    op.add_column("counter", sa.Column("gaps", sa.Text, nullable=False, server_default="[]"))
    _operations()
    _queue()
    op.create_table(
        "leases",
        number_key("seq"),
        *required(token=sa.Text, length=sa.BigInteger),
        *required(heard_at=sa.BigInteger, expires_at=sa.BigInteger),
        *required(unconfirmed=sa.Boolean, cancel_requested=sa.Boolean),
    )
    index("leases_by_expiry", "leases", "expires_at")
    op.create_table(
        "tallies",
        *required(group_id=sa.Text, workspace=sa.Text, environment=sa.Text, data=sa.LargeBinary),
        sa.PrimaryKeyConstraint("group_id", *SCOPE),
        sqlite_with_rowid=False,
    )
    op.create_table("signals", number_key("number"), *required(channels=sa.Text))


def _operations() -> None:
    """Copies the table, since SQLite can add a column only after the record."""
    kept = (
        "seq, workspace, environment, id, kind, name, group_id, state, revision, "
        "ended_revision, ended_at, deadline"
    )
    op.create_table(
        "operations_0002",
        number_key("seq"),
        *required(workspace=sa.Text, environment=sa.Text, id=sa.Text),
        *required(kind=sa.SmallInteger, name=sa.Text),
        *optional(group_id=sa.Text),
        *required(state=sa.SmallInteger, revision=sa.BigInteger),
        *optional(ended_revision=sa.BigInteger, ended_at=sa.BigInteger, deadline=sa.BigInteger),
        *required(spec_digest=sa.LargeBinary, record=sa.LargeBinary),
    )
    # The digest gets a stand-in of its own size, which backfill.py replaces.
    op.execute(
        f"INSERT INTO operations_0002 SELECT {kept}, substr(record, 1, 16), record FROM operations"
    )
    table = "operations"
    op.drop_table(table)
    op.rename_table("operations_0002", table)
    op.create_index("operations_by_id", table, ["id", *SCOPE], unique=True)
    index("operations_by_scope", table, *SCOPE, "seq")
    index("operations_by_name", table, *SCOPE, "name", "seq")
    index("operations_by_state", table, *SCOPE, "state", "seq")
    by_group, unfinished = ("group_id", *SCOPE, "seq"), "ended_revision IS NULL"
    index("operations_by_group", table, *by_group, where="group_id IS NOT NULL")
    index("operations_by_deadline", table, "deadline", where="deadline IS NOT NULL")
    index("operations_by_ending", table, "ended_at", "seq", where="ended_at IS NOT NULL")
    index("unfinished", table, "seq", where=unfinished)
    index("unfinished_by_group", table, *by_group, where=f"{unfinished} AND group_id IS NOT NULL")


def _queue() -> None:
    table, scope = "queue", ("status", *SCOPE)
    op.create_table(
        table,
        number_key("seq"),
        *required(rank=sa.BigInteger),
        *required(status=sa.SmallInteger, workspace=sa.Text, environment=sa.Text),
        *required(kind=sa.SmallInteger, name=sa.Text),
        *optional(group_id=sa.Text, due_at=sa.BigInteger),
    )
    index("queue_by_status", table, "status", "rank")
    index("queue_by_scope", table, *scope, "rank")
    index("queue_by_name", table, *scope, "name", "rank")
    index("queue_by_kind", table, *scope, "kind", "rank")
    index("queue_by_group", table, *scope, "group_id", "rank", where="group_id IS NOT NULL")
    index("queue_by_due_time", table, "due_at", where="due_at IS NOT NULL")
