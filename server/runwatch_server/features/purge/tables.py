"""The table of what a purge has yet to finish."""

from sqlalchemy import (
    BigInteger,
    Column,
    Table,
    Text,
)

from runwatch_server.sql.schema import (
    metadata,
    scope,
)

# A row for each operation that a purge has erased, until it has looked for the labels in usage.
erasures = Table(
    "erasures",
    metadata,
    *scope(primary_key=True),
    Column("seq", BigInteger, primary_key=True),
    # As JSON, its labels, if more than its row of usage was left of it.
    Column("labels", Text, nullable=False),
)
