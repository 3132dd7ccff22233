"""Usage is indexed by time, and the overview's quarters are keyed by the time of their start."""

import sqlalchemy as sa
from alembic import op

from runwatch_server.migrations.schema import SCOPE, add_column, index, rename

_SECOND = 10**6
_NO_END = 253_402_300_800 * _SECOND - 1


def upgrade() -> None:
    op.drop_index("usage_by_scope", "usage")
    add_column("usage", "anchor", sa.BigInteger, "0")
    add_column("usage", "radius", sa.SmallInteger, "0")
    add_column("usage", "open_ended", sa.Boolean, sa.false())
    classes = " ".join(
        f"WHEN last_at - first_at <= {_SECOND * 32**power} THEN {power + 1}" for power in range(9)
    )
    op.execute(
        f"UPDATE usage SET anchor = first_at, open_ended = (last_at = {_NO_END}), "
        f"radius = CASE WHEN last_at IN (first_at, {_NO_END}) THEN 0 {classes} END"
    )
    index("usage_by_time", "usage", *SCOPE, "anchor", "seq")
    index("usage_by_radius", "usage", *SCOPE, "radius", "anchor", "seq", where="radius <> 0")
    index("open_ended_usage", "usage", *SCOPE, "seq", where="open_ended")
    rename("spending", "quarter", "start")
    op.execute(f"UPDATE spending SET start = start * {900 * _SECOND}")
