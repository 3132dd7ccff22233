"""The tables of balances, of their entries, and of the keys that sign receipts."""

from sqlalchemy import (
    BigInteger,
    Column,
    LargeBinary,
    PrimaryKeyConstraint,
    Table,
    Text,
)

from runwatch_server.sql.schema import (
    metadata,
    number_key,
    numbers,
    partial_index,
    scope,
)

# Points are decimal strings here, since over an account's life the sums have no upper bound.
balances = Table(
    "balances",
    metadata,
    *scope(primary_key=True),
    Column("account", Text, primary_key=True),
    # It is random, and keys the entries so that a purged account can be renamed in one step.
    Column("id", BigInteger, nullable=False),
    Column("entries", BigInteger, nullable=False),
    Column("granted", Text, nullable=False),
    Column("net_charged", Text, nullable=False),
    sqlite_with_rowid=False,
)

entries = Table(
    "entries",
    metadata,
    *numbers("balance_id", "number"),
    # That of its operation, by which a purge finds it.
    Column("seq", BigInteger),
    Column("reason", Text, nullable=False),
    # The rest of the runwatch.v1.Entry.
    Column("data", LargeBinary, nullable=False),
    PrimaryKeyConstraint("balance_id", "number"),
    partial_index("entries_by_operation", "seq", where="seq IS NOT NULL"),
    sqlite_with_rowid=False,
)

# The one with the highest number signs.
receipt_keys = Table(
    "receipt_keys",
    metadata,
    number_key("number"),
    Column("private_key", LargeBinary, nullable=False),
)
