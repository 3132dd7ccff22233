"""Balances get accounts and entries, and usage gets its tables."""

import secrets
import time
from decimal import Context, Decimal

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

from runwatch.v1.credit_service_pb2 import ENTRY_KIND_OPENING, Entry
from runwatch_server.migrations.schema import SCOPE, index, number_key, optional, required


def upgrade() -> None:
    _ledger()
    big, text = sa.BigInteger, sa.Text
    op.create_table(
        "usage",
        number_key("seq"),
        *required(workspace=text, environment=text, id=text, name=text, group_id=text),
        *required(account=text, kind=sa.SmallInteger, state=sa.SmallInteger),
        *required(first_at=big, last_at=big, cost_high=big, cost_middle=big, cost_low=big),
        *required(points=big, tags=text().with_variant(JSONB(), "postgresql")),
    )
    index("usage_by_scope", "usage", *SCOPE, "seq")
    op.create_table(
        "usage_items",
        *required(seq=big, number=big, at=big),
        *optional(until=big),
        *required(spend_key=text, amount=text, points=big),
        sa.PrimaryKeyConstraint("seq", "number"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "spending",
        *required(workspace=text, environment=text, quarter=big, fixed=text, rate=text),
        sa.PrimaryKeyConstraint(*SCOPE, "quarter"),
        sqlite_with_rowid=False,
    )


def _ledger() -> None:
    big, text = sa.BigInteger, sa.Text
    old = op.get_bind().exec_driver_sql("SELECT * FROM balances").mappings().all()
    op.drop_table("balances")
    balances = op.create_table(
        "balances",
        *required(workspace=text, environment=text, account=text, id=big, entries=big),
        *required(granted=text, net_charged=text),
        sa.PrimaryKeyConstraint(*SCOPE, "account"),
        sqlite_with_rowid=False,
    )
    entries = op.create_table(
        "entries",
        *required(balance_id=big, number=big),
        *optional(seq=big),
        *required(reason=text, data=sa.LargeBinary),
        sa.PrimaryKeyConstraint("balance_id", "number"),
        sqlite_with_rowid=False,
    )
    index("entries_by_operation", "entries", "seq", where="seq IS NOT NULL")
    rows = [{**row, "account": "", "id": secrets.randbits(63), "entries": 1} for row in old]
    op.bulk_insert(balances, rows)
    op.bulk_insert(
        entries,
        [
            {"balance_id": row["id"], "number": 1, "reason": "", "data": _opening(**row)}
            for row in rows
        ],
    )


def _opening(granted: str, net_charged: str, **_: object) -> bytes:
    exact = Context(prec=100)
    remaining = f"{exact.subtract(Decimal(granted), Decimal(net_charged)).normalize(exact):f}"
    entry = Entry(kind=ENTRY_KIND_OPENING, points=remaining, remaining_points=remaining)
    entry.at.FromMicroseconds(time.time_ns() // 1000)
    return entry.SerializeToString()
