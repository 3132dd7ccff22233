"""The tables of operations' text and metrics."""

import sqlalchemy as sa
from alembic import op

from runwatch_server.migrations.schema import index, number_key, optional, required


def upgrade() -> None:
    big = sa.BigInteger
    op.create_table(
        "outputs",
        number_key("seq"),
        *required(position=big, text_end=big, text_start=big, points=big, series=big),
        *optional(ended_at=big),
    )
    index("outputs_by_ending", "outputs", "ended_at", where="ended_at IS NOT NULL")
    op.create_table(
        "text_blocks",
        *required(seq=big, position=big, text_end=big, attempt=sa.Integer, at=big),
        *required(clock_offset=big, data=sa.LargeBinary),
        sa.PrimaryKeyConstraint("seq", "text_end"),
    )
    index("text_blocks_by_position", "text_blocks", "seq", "position")
    if op.get_bind().dialect.name == "postgresql":
        # Compressing text would take longer than writing it, all under the write lock.
        op.execute("ALTER TABLE text_blocks ALTER COLUMN data SET STORAGE EXTERNAL")
    op.create_table(
        "appends",
        *required(seq=big, position=big, text_end=big, at=big),
        *optional(key=sa.LargeBinary, content=sa.LargeBinary),
        sa.PrimaryKeyConstraint("seq", "position"),
        sqlite_with_rowid=False,
    )
    index("appends_by_key", "appends", "key", where="key IS NOT NULL")
    index("appends_by_age", "appends", "at")
    op.create_table(
        "series",
        *required(seq=big, name=sa.Text, id=big, start=big, stop=big, partials=sa.LargeBinary),
        sa.PrimaryKeyConstraint("seq", "name"),
    )
    op.create_table(
        "points",
        *required(seq=big, level=sa.SmallInteger, position=big, series=big, number=big),
        *required(data=sa.LargeBinary),
        sa.PrimaryKeyConstraint("seq", "position", "level"),
        sqlite_with_rowid=False,
    )
    index("points_by_number", "points", "series", "seq", "level", "number")
