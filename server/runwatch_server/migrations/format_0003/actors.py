"""An entry can name the person for whom its token acted."""

import sqlalchemy as sa

from runwatch_server.migrations.schema import add_column


def upgrade() -> None:
    add_column("entries", "on_behalf_of", sa.Text, "")
