"""Shorthand for migrations. Released revisions rely on it, so what it does never changes."""

from typing import Any

import sqlalchemy as sa
from alembic import op

SCOPE = ("workspace", "environment")


def required(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name, kind in types.items()]


def optional(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name, kind in types.items()]


def number_key(name: str) -> sa.Column[int]:
    number = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    return sa.Column(name, number, primary_key=True, autoincrement=False)


def index(name: str, table: str, *columns: str, where: str = "") -> None:
    condition = sa.text(where) if where else None
    op.create_index(name, table, columns, sqlite_where=condition, postgresql_where=condition)


def add_column(table: str, name: str, kind: Any, default: Any) -> None:
    op.add_column(table, sa.Column(name, kind, nullable=False, server_default=default))


def rename(table: str, old: str, new: str) -> None:
    op.execute(f"ALTER TABLE {table} RENAME COLUMN {old} TO {new}")


def new_table(name: str, *parts: Any, **options: Any) -> sa.Table:
    """Creates a table. `pg_restore --clean` of an older dump leaves the one from before behind."""
    inspector = sa.inspect(op.get_bind())
    ours = {part.name for part in parts if isinstance(part, sa.Column)}
    if inspector.has_table(name) and {one["name"] for one in inspector.get_columns(name)} == ours:
        op.drop_table(name)
    return op.create_table(name, *parts, **options)
