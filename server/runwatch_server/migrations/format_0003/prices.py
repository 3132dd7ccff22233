"""Generation tasks can have a price."""

import sqlalchemy as sa

from runwatch_server.migrations.schema import SCOPE, new_table, required


def upgrade() -> None:
    new_table(
        "prices",
        *required(workspace=sa.Text, environment=sa.Text, name=sa.Text, points_per_image=sa.Text),
        sa.PrimaryKeyConstraint(*SCOPE, "name"),
        sqlite_with_rowid=False,
    )
