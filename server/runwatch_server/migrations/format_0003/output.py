"""Output counts its bytes in storage, keeps wall time, and knows its gaps, claims and redraws."""

import sqlalchemy as sa
from alembic import op

from runwatch_server.migrations.schema import add_column, rename


def upgrade() -> None:
    add_column("outputs", "text_position", sa.BigInteger, "0")
    add_column("outputs", "stored_end", sa.BigInteger, "0")
    add_column("outputs", "gaps", sa.Text, "[]")
    add_column("text_blocks", "claim", sa.Integer, "0")
    add_column("outputs", "redraws", sa.Text, "")
    add_column("text_blocks", "visible", sa.Text, "")
    op.execute("UPDATE outputs SET text_position = position")
    # Existing blocks count as taking no space, which spares rewriting them all.
    op.execute("UPDATE text_blocks SET clock_offset = 0 WHERE clock_offset != 0")
    rename("text_blocks", "clock_offset", "stored_end")
