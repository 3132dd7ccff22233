"""The expiry of tokens."""

import sqlalchemy as sa
from alembic import op


def upgrade() -> None:
    op.add_column("tokens", sa.Column("expires_at", sa.BigInteger))
