"""Tickets get a key of their own, so that they do not depend on those that sign receipts."""

import secrets

import sqlalchemy as sa
from alembic import op

from runwatch_server.migrations.schema import new_table, number_key, required


def upgrade() -> None:
    table = new_table("ticket_key", number_key("id"), *required(secret=sa.LargeBinary))
    op.bulk_insert(table, [{"id": 1, "secret": secrets.token_bytes(32)}])
