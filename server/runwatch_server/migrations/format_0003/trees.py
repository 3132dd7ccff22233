"""Work can have a parent."""

import sqlalchemy as sa

from runwatch_server.migrations.schema import SCOPE, add_column, index, new_table, required


def upgrade() -> None:
    for name in ("parent_id", "root_id", "root_name"):
        add_column("usage", name, sa.Text, "")
    new_table(
        "memberships",
        *required(seq=sa.BigInteger, group_id=sa.Text, workspace=sa.Text, environment=sa.Text),
        sa.PrimaryKeyConstraint("seq", "group_id"),
    )
    index("memberships_by_owner", "memberships", "group_id", *SCOPE, "seq")
