"""The tables of webhooks and their deliveries."""

from sqlalchemy import (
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

webhooks = Table(
    "webhooks",
    metadata,
    Column("id", Text, primary_key=True),
    *scope(),
    # The first row of the outbox that it has yet to make a delivery of, if there is one.
    Column("unread", BigInteger),
    # When it next has something to do.
    Column("due_at", BigInteger),
    # A StoredWebhook.
    Column("data", LargeBinary, nullable=False),
    Index("webhooks_by_scope", *SCOPE),
    partial_index("webhooks_by_unread", "unread", where="unread IS NOT NULL"),
    partial_index("webhooks_by_due_time", "due_at", where="due_at IS NOT NULL"),
)

# What webhooks are to be told, written once for all of them in the commit that caused it.
outbox = Table(
    "outbox",
    metadata,
    # Its time, or the next free number. So one that a failover lost is not given out again.
    number_key("number"),
    *scope(),
    Column("type", Text, nullable=False),
    # These are null and empty for a group's warning.
    Column("seq", BigInteger),
    Column("operation_id", Text, nullable=False),
    # The ids of the webhooks that it is for, with spaces between.
    Column("recipients", Text, nullable=False),
    Column("truncated", Boolean, nullable=False),
    # A runwatch.v1.Event or a runwatch.v1.Group.
    Column("data", LargeBinary, nullable=False),
    Index("outbox_by_scope", *SCOPE, "number"),
    partial_index("outbox_by_operation", "seq", where="seq IS NOT NULL"),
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
    *numbers("attempts", "failures", "last_status"),
    Column("last_error", Text, nullable=False),
    Index("deliveries_by_state", "webhook_id", "state", "number"),
    partial_index(
        "deliveries_by_due_time", "webhook_id", "due_at", "number", where="due_at IS NOT NULL"
    ),
    sqlite_with_rowid=False,
)
