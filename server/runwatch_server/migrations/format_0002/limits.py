"""The tables and columns behind groups' limits and locks."""

import sqlalchemy as sa
from alembic import op

from runwatch_server.migrations.schema import SCOPE, index, required


def upgrade() -> None:
    op.add_column("tallies", sa.Column("deadline", sa.BigInteger))
    index("tallies_by_deadline", "tallies", "deadline", where="deadline IS NOT NULL")
    op.add_column("queue", sa.Column("gate", sa.Text))
    gated = "gate IS NOT NULL"
    index("queue_by_gate", "queue", "status", "gate", "rank", where=gated)
    index("queue_by_gate_and_name", "queue", "status", "gate", "name", "rank", where=gated)
    op.create_table(
        "open_gates",
        *required(gate=sa.Text, workspace=sa.Text, environment=sa.Text, head=sa.BigInteger),
        sa.PrimaryKeyConstraint("gate"),
        sqlite_with_rowid=False,
    )
    index("open_gates_by_head", "open_gates", "head")
    index("open_gates_by_scope", "open_gates", *SCOPE, "head")
    op.create_table(
        "locks",
        *required(gate=sa.Text, holders=sa.BigInteger, holder_id=sa.Text),
        sa.PrimaryKeyConstraint("gate"),
        sqlite_with_rowid=False,
    )
