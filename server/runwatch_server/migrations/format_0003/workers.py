"""Workers are listed, and have sessions."""

import sqlalchemy as sa

from runwatch_server.migrations.schema import (
    SCOPE,
    add_column,
    index,
    new_table,
    number_key,
    optional,
    required,
)


def upgrade() -> None:
    for name in ("worker", "session", "call"):
        add_column("leases", name, sa.BigInteger, "0")
    index("leases_by_call", "leases", "session", "call", where="call > 0")

    numbers = ("places", "active", "waiting", "stopping", "started_at", "heard_at")
    new_table(
        "workers",
        number_key("number"),
        *required(name=sa.Text, workspace=sa.Text, environment=sa.Text),
        *required(**dict.fromkeys(numbers, sa.BigInteger), draining=sa.Boolean),
        *optional(demand=sa.LargeBinary),
    )
    index("workers_by_name", "workers", "name", "number")
    index("workers_by_scope", "workers", *SCOPE, where="demand IS NOT NULL")
    index("workers_by_silence", "workers", "heard_at", where="active = 0")

    settled = required(settled_call=sa.BigInteger, settled_at=sa.BigInteger)
    new_table("sessions", number_key("number"), *settled)
    index("sessions_by_age", "sessions", "settled_at")
