"""The first schema, with the counter's row and a key for receipts."""

import secrets
import uuid
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_SCOPE = ["workspace", "environment"]


def _required(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name, kind in types.items()]


def _optional(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name, kind in types.items()]


def _number_key(name: str) -> sa.Column[int]:
    number = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    return sa.Column(name, number, primary_key=True, autoincrement=False)


def _partial_index(name: str, table: str, columns: list[str], where: str) -> None:
    condition = sa.text(where)
    op.create_index(name, table, columns, sqlite_where=condition, postgresql_where=condition)


def upgrade() -> None:
    _operations()
    _log()
    _accounts()


def _operations() -> None:
    table = "operations"
    op.create_table(
        table,
        _number_key("seq"),
        *_required(workspace=sa.Text, environment=sa.Text, id=sa.Text),
        *_required(kind=sa.SmallInteger, name=sa.Text),
        *_optional(group_id=sa.Text),
        *_required(state=sa.SmallInteger, revision=sa.BigInteger),
        *_optional(ended_revision=sa.BigInteger, ended_at=sa.BigInteger),
        *_optional(claimable_at=sa.BigInteger, deadline=sa.BigInteger),
        *_optional(cost_usd=sa.Text, net_points=sa.Text),
        *_required(record=sa.LargeBinary),
    )
    op.create_index("operations_by_id", table, ["id", *_SCOPE], unique=True)
    op.create_index("operations_by_scope", table, [*_SCOPE, "seq"])
    op.create_index("operations_by_name", table, [*_SCOPE, "name", "seq"])
    op.create_index("operations_by_state", table, [*_SCOPE, "state", "seq"])
    by_group = ["group_id", *_SCOPE, "seq"]
    unfinished, queued = "ended_revision IS NULL", "claimable_at IS NOT NULL"
    _partial_index("operations_by_group", table, by_group, "group_id IS NOT NULL")
    _partial_index("operations_by_deadline", table, ["deadline"], "deadline IS NOT NULL")
    _partial_index("operations_by_ending", table, ["ended_at"], "ended_at IS NOT NULL")
    _partial_index("unfinished", table, ["seq"], unfinished)
    _partial_index("unfinished_by_group", table, by_group, f"{unfinished} AND group_id IS NOT NULL")
    _partial_index("queued", table, ["seq"], queued)
    _partial_index("queued_by_name", table, [*_SCOPE, "name", "seq"], queued)
    _partial_index("queued_by_kind", table, [*_SCOPE, "kind", "seq"], queued)

    op.create_table(
        "tags",
        *_required(seq=sa.BigInteger, key=sa.Text, value=sa.Text),
        sa.PrimaryKeyConstraint("seq", "key"),
        sqlite_with_rowid=False,
    )
    op.create_index("tags_by_value", "tags", ["key", "value", "seq"])
    op.create_table("inputs", _number_key("seq"), *_required(value=sa.LargeBinary))
    op.create_table("checkpoints", _number_key("seq"), *_required(value=sa.LargeBinary))


def _log() -> None:
    counter = op.create_table(
        "counter",
        _number_key("id"),
        *_required(revision=sa.BigInteger, floor=sa.BigInteger, log_id=sa.Text),
        *_required(alive_at=sa.BigInteger, outage_ended_at=sa.BigInteger),
    )
    zeroes = dict.fromkeys(("revision", "floor", "alive_at", "outage_ended_at"), 0)
    op.bulk_insert(counter, [{"id": 1, "log_id": uuid.uuid4().hex, **zeroes}])
    op.create_table(
        "events",
        _number_key("revision"),
        *_required(seq=sa.BigInteger, workspace=sa.Text, environment=sa.Text, id=sa.Text),
        *_optional(group_id=sa.Text),
        *_required(ending=sa.Boolean, at=sa.BigInteger, body=sa.LargeBinary),
    )
    op.create_index("events_by_operation", "events", ["seq", "revision"])
    op.create_table(
        "requests",
        *_required(key=sa.LargeBinary, content=sa.LargeBinary, effect=sa.LargeBinary),
        *_optional(forget_at=sa.BigInteger),
        sa.PrimaryKeyConstraint("key"),
    )
    _partial_index("requests_by_age", "requests", ["forget_at"], "forget_at IS NOT NULL")


def _accounts() -> None:
    op.create_table(
        "balances",
        *_required(workspace=sa.Text, environment=sa.Text, granted=sa.Text, net_charged=sa.Text),
        sa.PrimaryKeyConstraint(*_SCOPE),
    )
    keys = op.create_table(
        "receipt_keys", _number_key("number"), *_required(private_key=sa.LargeBinary)
    )
    op.bulk_insert(keys, [{"number": 1, "private_key": secrets.token_bytes(32)}])
    op.create_table(
        "tokens",
        *_required(sha256=sa.Text, name=sa.Text),
        *_required(workspaces=sa.JSON, environments=sa.JSON, permissions=sa.JSON),
        *_required(created_at=sa.BigInteger),
        *_optional(revoked_at=sa.BigInteger),
        sa.PrimaryKeyConstraint("sha256"),
    )
