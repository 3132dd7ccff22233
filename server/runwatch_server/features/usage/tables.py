"""The tables of usage."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Index,
    PrimaryKeyConstraint,
    SmallInteger,
    Table,
    Text,
    false,
)
from sqlalchemy.dialects.postgresql import JSONB

from runwatch_server.sql.schema import (
    SCOPE,
    metadata,
    number_key,
    numbers,
    partial_index,
    scope,
    texts,
)

# A row for each operation that has had cost or points. It outlives the operation.
usage = Table(
    "usage",
    metadata,
    number_key("seq"),
    *scope(),
    *texts("id", "name", "group_id", "account"),
    Column("kind", SmallInteger, nullable=False),
    Column("state", SmallInteger, nullable=False),
    # The span of its items, which has no end while a machine is up.
    *numbers("first_at", "last_at"),
    # The sums of its items. The cost is cut into parts that SQL can add up without overflow.
    *numbers("cost_high", "cost_middle", "cost_low", "points"),
    # The keys are percent-encoded, so that any can be part of a JSON path.
    Column("tags", Text().with_variant(JSONB(), "postgresql"), nullable=False),
    # part.py says how these three find the rows of a period.
    Column("anchor", BigInteger, nullable=False, server_default="0"),
    Column("radius", SmallInteger, nullable=False, server_default="0"),
    Column("open_ended", Boolean, nullable=False, server_default=false()),
    Column("erased", Boolean, nullable=False, server_default=false()),
    Index("usage_by_time", *SCOPE, "anchor", "seq"),
    partial_index("usage_by_radius", *SCOPE, "radius", "anchor", "seq", where="radius <> 0"),
    partial_index("open_ended_usage", *SCOPE, "seq", where="open_ended"),
    partial_index("erased_usage", *SCOPE, "seq", where="erased"),
)

# An amount at one time, or from `at` on a rate for each microsecond, in lifecycle/cost.py's units.
usage_items = Table(
    "usage_items",
    metadata,
    *numbers("seq", "number", "at"),
    Column("until", BigInteger),
    Column("spend_key", Text, nullable=False),
    Column("amount", Text, nullable=False),
    Column("points", BigInteger, nullable=False),
    PrimaryKeyConstraint("seq", "number"),
    sqlite_with_rowid=False,
)

# How much the line of a scope's cost, fixed + rate * time, changed in each quarter of an hour on
# the wall clock. A step of that clock also begins a new row.
spending = Table(
    "spending",
    metadata,
    *scope(primary_key=True),
    Column("start", BigInteger, primary_key=True),
    Column("fixed", Text, nullable=False),
    Column("rate", Text, nullable=False),
    sqlite_with_rowid=False,
)
