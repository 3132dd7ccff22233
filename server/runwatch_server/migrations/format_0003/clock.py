"""Steps of the wall clock get a history, and the timeline gives way to the database's origin."""

import sqlalchemy as sa
from alembic import op

from runwatch_server.migrations.schema import add_column, new_table, number_key, rename, required


def upgrade() -> None:
    new_table("clock_steps", number_key("at"), *required(clock_offset=sa.BigInteger))
    add_column("counter", "stepped_at", sa.BigInteger, "0")
    # When an offset arose was not recorded. Operations keep the times that they have shown, usage
    # goes by those too, and the offset applies from here on.
    op.execute(
        "UPDATE counter SET stepped_at = alive_at + 1, alive_at = alive_at + 1 "
        "WHERE clock_offset != 0"
    )
    op.execute(
        "INSERT INTO clock_steps SELECT stepped_at, clock_offset FROM counter "
        "WHERE clock_offset != 0"
    )
    # This may be a restored backup, so the first write will have revisions jump.
    rename("counter", "timeline", "origin")
    op.execute("UPDATE counter SET origin = 0")
