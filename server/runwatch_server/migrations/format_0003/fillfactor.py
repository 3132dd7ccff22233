"""PostgreSQL leaves room beside each operation, so that a report need not touch any index."""

from alembic import op


def upgrade() -> None:
    if op.get_bind().dialect.name == "postgresql":
        op.execute("ALTER TABLE operations SET (fillfactor = 70)")
