"""Core statements compiled once, for the paths where SQLAlchemy's work on each call would show."""

import json
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sqlalchemy import (
    ARRAY,
    BindParameter,
    ClauseElement,
    ColumnElement,
    Connection,
    CursorResult,
    LargeBinary,
    Select,
    Table,
    TableValuedAlias,
    Text,
    any_,
    bindparam,
    cast,
    func,
    literal_column,
    select,
)
from sqlalchemy.dialects import postgresql
from sqlalchemy.exc import OperationalError

AnySelect = Select[*tuple[Any, ...]]
# In this style, the percent signs of placeholders that are written out are left alone.
_VERBATIM = postgresql.dialect(paramstyle="named")  # type: ignore[no-untyped-call]


class Prepared:
    """Parameters go to the driver as they are, so they must be of its own types."""

    def __init__(self, statement: ClauseElement) -> None:
        self._statement = statement
        self._sql: dict[str, str] = {}

    def run(self, connection: Connection, **parameters: Any) -> CursorResult[*tuple[Any, ...]]:
        return connection.exec_driver_sql(self._compiled(connection), parameters)

    def first(self, connection: Connection, **parameters: Any) -> Sequence[Any] | None:
        """On SQLite, making SQLAlchemy's result would take several times as long as the query."""
        if connection.dialect.name != "sqlite":
            return self.run(connection, **parameters).first()
        sql, cursor = self._compiled(connection), connection.connection.cursor()
        try:
            cursor.execute(sql, parameters)
            # Reading to the end releases the snapshot.
            return next(iter(cursor.fetchall()), None)
        except sqlite3.Error as error:
            raise OperationalError(sql, None, error) from error

    def _compiled(self, connection: Connection) -> str:
        dialect = connection.dialect
        if dialect.name not in self._sql:
            self._sql[dialect.name] = str(self._statement.compile(dialect=dialect))
        return self._sql[dialect.name]


class Among:
    """A query for the rows that have one of many texts in a column.

    They are one parameter, so the statement is the same however many there are.
    """

    def __init__(self, query: AnySelect, column: ColumnElement[str]) -> None:
        listed = func.json_each(bindparam("texts")).table_valued("value")
        self._on_sqlite = Prepared(query.where(column.in_(select(listed))))
        self._on_postgres = Prepared(
            query.where(column == any_(bindparam("texts", type_=ARRAY(Text))))
        )

    def run(
        self, connection: Connection, texts: list[str], **parameters: Any
    ) -> CursorResult[*tuple[Any, ...]]:
        if connection.dialect.name == "postgresql":
            return self._on_postgres.run(connection, texts=texts, **parameters)
        return self._on_sqlite.run(connection, texts=json.dumps(texts), **parameters)


class Bulk(Prepared):
    """A write of any number of rows.

    PostgreSQL gets one statement with an array for each column, since it would parse and plan a
    statement for each row again.
    """

    def __init__(self, for_row: ClauseElement, for_arrays: ClauseElement) -> None:
        super().__init__(for_row)
        self._for_arrays = str(for_arrays.compile(dialect=_VERBATIM))

    def run_many(self, connection: Connection, rows: Sequence[Mapping[str, Any]]) -> None:
        if len(rows) > 1 and connection.dialect.name == "postgresql":
            arrays = {name: [row[name] for row in rows] for name in rows[0]}
            connection.exec_driver_sql(self._for_arrays, arrays)
        elif rows:
            connection.exec_driver_sql(self._compiled(connection), rows)


def insert_into(table: Table) -> Bulk:
    names = table.c.keys()
    return Bulk(table.insert(), table.insert().from_select(names, select(_unnested(table, names))))


def update_by(table: Table, key: str, columns: Iterable[str]) -> Bulk:
    values: dict[str, BindParameter[Any]] = {name: bindparam(name) for name in columns}
    new = _unnested(table, [key, *values]).c
    return Bulk(
        table.update().where(table.c[key] == bindparam(key)).values(values),
        table.update().where(table.c[key] == new[key]).values({name: new[name] for name in values}),
    )


def _unnested(table: Table, names: Sequence[str]) -> TableValuedAlias:
    arrays = []
    for column in (table.c[name] for name in names):
        # psycopg's placeholder for binary spares it escaping each byte.
        form = "b" if isinstance(column.type, LargeBinary) else "s"
        arrays.append(cast(literal_column(f"%({column.name}){form}"), ARRAY(column.type)))
    return func.unnest(*arrays).table_valued(*names).render_derived()
