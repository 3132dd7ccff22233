"""The table of what a purge has yet to finish."""

import sqlalchemy as sa

from runwatch_server.sql import schema
from runwatch_server.sql.schema import required, table

# A row for each operation that a purge has erased, until it has looked for the labels in usage.
erasures = table(
    "erasures",
    *schema.scope(primary_key=True),
    sa.Column("seq", sa.BigInteger, primary_key=True),
    # As JSON, its labels, if more than its row of usage was left of it.
    required("labels", sa.Text),
)
