"""The tables of usage."""

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSONB

from runwatch_server.sql import schema
from runwatch_server.sql.schema import SCOPE, index, required, table

# A row for each operation that has had cost or points. It outlives the operation.
usage = table(
    "usage",
    schema.number_key("seq"),
    *schema.scope(),
    *schema.texts("id", "name", "group_id", "account"),
    required("kind", sa.SmallInteger),
    required("state", sa.SmallInteger),
    # The span of its items, which has no end while a machine is up.
    *schema.numbers("first_at", "last_at"),
    # The sums of its items. The cost is cut into parts that SQL can add up without overflow.
    *schema.numbers("cost_high", "cost_middle", "cost_low", "points"),
    # The keys are percent-encoded, so that any can be part of a JSON path.
    required("tags", sa.Text().with_variant(JSONB(), "postgresql")),
    # part.py says how these three find the rows of a period.
    required("anchor", sa.BigInteger, "0"),
    required("radius", sa.SmallInteger, "0"),
    required("open_ended", sa.Boolean, sa.false()),
    required("erased", sa.Boolean, sa.false()),
    # These are empty for work with no parent.
    *(required(name, sa.Text, "") for name in ("parent_id", "root_id", "root_name")),
    index("usage_by_time", *SCOPE, "anchor", "seq"),
    index("usage_by_radius", *SCOPE, "radius", "anchor", "seq", where="radius <> 0"),
    index("open_ended_usage", *SCOPE, "seq", where="open_ended"),
    index("erased_usage", *SCOPE, "seq", where="erased"),
)

# An amount at one time, or from `at` on a rate for each microsecond, in lifecycle/cost.py's units.
usage_items = table(
    "usage_items",
    *schema.numbers("seq", "number", "at"),
    sa.Column("until", sa.BigInteger),
    required("spend_key", sa.Text),
    required("amount", sa.Text),
    required("points", sa.BigInteger),
    sa.PrimaryKeyConstraint("seq", "number"),
    sqlite_with_rowid=False,
)

# How much the line of a scope's cost, fixed + rate * time, changed in each quarter of an hour on
# the wall clock. A step of that clock also begins a new row.
spending = table(
    "spending",
    *schema.scope(primary_key=True),
    sa.Column("start", sa.BigInteger, primary_key=True),
    required("fixed", sa.Text),
    required("rate", sa.Text),
    sqlite_with_rowid=False,
)
