"""The tables of webhooks and their deliveries."""

import sqlalchemy as sa

from runwatch_server.sql import schema
from runwatch_server.sql.schema import SCOPE, index, required, table

webhooks = table(
    "webhooks",
    sa.Column("id", sa.Text, primary_key=True),
    *schema.scope(),
    # The first row of the outbox that it has yet to make a delivery of, if there is one.
    sa.Column("unread", sa.BigInteger),
    # When it next has something to do.
    sa.Column("due_at", sa.BigInteger),
    # A StoredWebhook.
    required("data", sa.LargeBinary),
    index("webhooks_by_scope", *SCOPE),
    index("webhooks_by_unread", "unread", where="unread IS NOT NULL"),
    index("webhooks_by_due_time", "due_at", where="due_at IS NOT NULL"),
)

# What webhooks are to be told, written once for all of them in the commit that caused it.
outbox = table(
    "outbox",
    # Its time, or the next free number. So one that a failover lost is not given out again.
    schema.number_key("number"),
    *schema.scope(),
    required("type", sa.Text),
    # These are null and empty for a group's warning.
    sa.Column("seq", sa.BigInteger),
    required("operation_id", sa.Text),
    # The ids of the webhooks that it is for, with spaces between.
    required("recipients", sa.Text),
    required("truncated", sa.Boolean),
    # A runwatch.v1.Event or a runwatch.v1.Group.
    required("data", sa.LargeBinary),
    index("outbox_by_scope", *SCOPE, "number"),
    index("outbox_by_operation", "seq", where="seq IS NOT NULL"),
)

# How far a row of the outbox has come for one webhook.
deliveries = table(
    "deliveries",
    sa.Column("number", sa.BigInteger, primary_key=True),
    sa.Column("webhook_id", sa.Text, primary_key=True),
    required("state", sa.SmallInteger),
    # Set exactly while it is pending. During an attempt it is the end of the sender's lease.
    sa.Column("due_at", sa.BigInteger),
    # `failures` counts only since it was last made pending, and sets the next delay.
    *schema.numbers("attempts", "failures", "last_status"),
    required("last_error", sa.Text),
    index("deliveries_by_state", "webhook_id", "state", "number"),
    index("deliveries_by_due_time", "webhook_id", "due_at", "number", where="due_at IS NOT NULL"),
    sqlite_with_rowid=False,
)
