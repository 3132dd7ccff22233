"""The counter shows a writer whether any other has changed the rows that it remembers."""

import sqlalchemy as sa

from runwatch_server.migrations.schema import add_column


def upgrade() -> None:
    add_column("counter", "stamp", sa.BigInteger, "0")
