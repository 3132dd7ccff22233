"""The tables behind webhooks."""

import sqlalchemy as sa
from alembic import op

from runwatch_server.migrations.schema import SCOPE, index, number_key, optional, required


def upgrade() -> None:
    for name in ("webhooks", "outbox"):
        op.add_column("counter", sa.Column(name, sa.BigInteger, nullable=False, server_default="0"))
    op.create_table(
        "webhooks",
        *required(id=sa.Text, workspace=sa.Text, environment=sa.Text),
        *optional(unread=sa.BigInteger, due_at=sa.BigInteger),
        *required(data=sa.LargeBinary),
        sa.PrimaryKeyConstraint("id"),
    )
    index("webhooks_by_scope", "webhooks", *SCOPE)
    index("webhooks_by_unread", "webhooks", "unread", where="unread IS NOT NULL")
    index("webhooks_by_due_time", "webhooks", "due_at", where="due_at IS NOT NULL")
    op.create_table(
        "outbox",
        number_key("number"),
        *required(workspace=sa.Text, environment=sa.Text, type=sa.Text),
        *optional(seq=sa.BigInteger),
        *required(operation_id=sa.Text, recipients=sa.Text),
        *required(truncated=sa.Boolean, data=sa.LargeBinary),
    )
    index("outbox_by_scope", "outbox", *SCOPE, "number")
    index("outbox_by_operation", "outbox", "seq", where="seq IS NOT NULL")
    op.create_table(
        "deliveries",
        *required(number=sa.BigInteger, webhook_id=sa.Text, state=sa.SmallInteger),
        *optional(due_at=sa.BigInteger),
        *required(attempts=sa.BigInteger, failures=sa.BigInteger, last_status=sa.BigInteger),
        *required(last_error=sa.Text),
        sa.PrimaryKeyConstraint("number", "webhook_id"),
        sqlite_with_rowid=False,
    )
    index("deliveries_by_state", "deliveries", "webhook_id", "state", "number")
    due = "webhook_id", "due_at", "number"
    index("deliveries_by_due_time", "deliveries", *due, where="due_at IS NOT NULL")
