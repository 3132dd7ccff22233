"""Core statements compiled once, for the paths where SQLAlchemy's work on each call would show."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sqlalchemy import (
    BindParameter,
    ClauseElement,
    Connection,
    CursorResult,
    Select,
    Table,
    bindparam,
)

AnySelect = Select[*tuple[Any, ...]]


class Prepared:
    """Parameters go to the driver as they are, so they must be of its own types."""

    def __init__(self, statement: ClauseElement) -> None:
        self._statement = statement
        self._sql: dict[str, str] = {}

    def run(self, connection: Connection, **parameters: Any) -> CursorResult[*tuple[Any, ...]]:
        return connection.exec_driver_sql(self._compiled(connection), parameters)

    def run_many(self, connection: Connection, rows: Sequence[Mapping[str, Any]]) -> None:
        if rows:
            connection.exec_driver_sql(self._compiled(connection), rows)

    def _compiled(self, connection: Connection) -> str:
        dialect = connection.dialect
        if dialect.name not in self._sql:
            self._sql[dialect.name] = str(self._statement.compile(dialect=dialect))
        return self._sql[dialect.name]


def update_by(table: Table, key: str, columns: Iterable[str]) -> Prepared:
    values: dict[str, BindParameter[Any]] = {name: bindparam(name) for name in columns}
    return Prepared(table.update().where(table.c[key] == bindparam(key)).values(values))
