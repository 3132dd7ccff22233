"""The tables of balances, of their entries, of prices, and of the keys that sign receipts."""

import sqlalchemy as sa

from runwatch_server.sql import schema
from runwatch_server.sql.schema import index, required, table

# Points are decimal strings here, since over an account's life the sums have no upper bound.
balances = table(
    "balances",
    *schema.scope(primary_key=True),
    sa.Column("account", sa.Text, primary_key=True),
    # It is random, and keys the entries so that a purged account can be renamed in one step.
    required("id", sa.BigInteger),
    required("entries", sa.BigInteger),
    required("granted", sa.Text),
    required("net_charged", sa.Text),
    sqlite_with_rowid=False,
)

entries = table(
    "entries",
    *schema.numbers("balance_id", "number"),
    # That of its operation, by which a purge finds it.
    sa.Column("seq", sa.BigInteger),
    required("reason", sa.Text),
    # The runwatch.v1.Entry, without the two texts that a purge erases.
    required("data", sa.LargeBinary),
    required("on_behalf_of", sa.Text, ""),
    sa.PrimaryKeyConstraint("balance_id", "number"),
    index("entries_by_operation", "seq", where="seq IS NOT NULL"),
    sqlite_with_rowid=False,
)

# The one with the highest number signs.
receipt_keys = table(
    "receipt_keys",
    schema.number_key("number"),
    required("private_key", sa.LargeBinary),
)

prices = table(
    "prices",
    *schema.scope(primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    required("points_per_image", sa.Text),
    sqlite_with_rowid=False,
)
