"""SQL statements that are compiled once, and the constructs that let one serve both databases.

A list is passed as one parameter, in JSON, so a statement is the same however long its lists are.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property
from typing import Any

import msgspec
from sqlalchemy import (
    ARRAY,
    BigInteger,
    BindParameter,
    ClauseElement,
    ColumnElement,
    Dialect,
    Join,
    LargeBinary,
    Select,
    Table,
    TableValuedAlias,
    Text,
    and_,
    bindparam,
    case,
    cast,
    column,
    func,
    literal_column,
    select,
    type_coerce,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement
from sqlalchemy.sql.util import find_tables

AnySelect = Select[*tuple[Any, ...]]
Parameters = Mapping[str, Any]
# In this style, the percent signs of placeholders that are written out are left alone.
_VERBATIM = postgresql.dialect(paramstyle="named")  # type: ignore[no-untyped-call]


class Prepared:
    """A statement whose parameters go to the driver as they are, apart from lists."""

    def __init__(self, statement: ClauseElement, *, postgres: ClauseElement | None = None) -> None:
        self._statements = {
            "sqlite": statement,
            "postgresql": statement if postgres is None else postgres,
        }
        self._compiled: dict[str, tuple[str, dict[str, Any]]] = {}

    @cached_property
    def tables(self) -> frozenset[object]:
        """The tables that it reads or writes."""
        return frozenset(find_tables(self._statements["sqlite"], include_crud=True))

    def sql(self, dialect: Dialect) -> str:
        if dialect.name not in self._compiled:
            compiled = self._statements[dialect.name].compile(dialect=dialect)
            constants = {k: v for k, v in (compiled.params or {}).items() if v is not None}
            self._compiled[dialect.name] = str(compiled), constants
        return self._compiled[dialect.name][0]

    def bind(self, dialect: Dialect, parameters: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        sql = self.sql(dialect)
        for name, value in parameters.items():
            if type(value) is list:
                parameters[name] = msgspec.json.encode(value).decode()
        return sql, self._compiled[dialect.name][1] | parameters


class Bulk(Prepared):
    """A write of any number of rows, which has no constants in it.

    PostgreSQL gets one statement with an array for each column, since it would parse and plan a
    statement for each row again.
    """

    def __init__(self, for_row: ClauseElement, for_arrays: ClauseElement) -> None:
        super().__init__(for_row)
        self.for_arrays = str(for_arrays.compile(dialect=_VERBATIM))
        self._columns = re.findall(r"%\((\w+)\)([sb])", self.for_arrays)

    def arrays(self, rows: Sequence[Parameters]) -> Parameters:
        """The parameters of `for_arrays`. JSON is made far quicker than psycopg makes an array."""
        arrays: dict[str, Any] = {}
        for name, form in self._columns:
            values = [row[name] for row in rows]
            arrays[name] = values if form == "b" else msgspec.json.encode(values).decode()
        return arrays


@cache
def insert_into(table: Table) -> Bulk:
    names = table.c.keys()
    return Bulk(table.insert(), table.insert().from_select(names, select(_unnested(table, names))))


def update_by(table: Table, columns: Iterable[str] | None = None) -> Bulk:
    """Updates rows by their primary key: the given columns, or else all the others."""
    keys = table.primary_key.columns.keys()
    columns = [name for name in table.c.keys() if name not in keys] if columns is None else columns  # noqa: SIM118
    values: dict[str, BindParameter[Any]] = {name: bindparam(name) for name in columns}
    new = _unnested(table, [*keys, *values]).c
    return Bulk(
        table.update().where(*having(table, *keys)).values(values),
        table.update()
        .where(*(table.c[key] == new[key] for key in keys))
        .values({name: new[name] for name in values}),
    )


def upsert(
    table: Table,
    changes: Callable[[Any], Mapping[str, Any]],
    condition: Callable[[Any], ColumnElement[bool]],
) -> Prepared:
    """Inserts a row, or changes the one with its key. Both functions get the new row's columns."""
    for_sqlite, for_postgres = (
        new.on_conflict_do_update(
            index_elements=table.primary_key,
            set_=changes(new.excluded),
            where=condition(new.excluded),
        )
        for new in (sqlite.insert(table), postgresql.insert(table))
    )
    return Prepared(for_sqlite, postgres=for_postgres)


def delete_among(key: ColumnElement[Any]) -> Prepared:
    """Deletes the rows that have one of the parameter `keys` in this column."""
    return Prepared(key.table.delete().where(among(key, "keys")))


def having(table: Table, *names: str) -> list[ColumnElement[bool]]:
    """Conditions that each column equals the parameter of its name."""
    return [table.c[name] == bindparam(name) for name in names]


def small(blob: ColumnElement[bytes], limit: int | ColumnElement[int]) -> ColumnElement[bytes]:
    """Selects null for a large value, so that a thousand rows are never a gigabyte."""
    return case((func.length(blob) <= limit, blob))


def among(value: ColumnElement[Any], parameter: str) -> ColumnElement[bool]:
    """The condition that a value is in a list."""
    return _Among(value, bindparam(parameter, type_=Text))


def collect(value: ColumnElement[Any]) -> ColumnElement[str]:
    """Aggregates a column into one JSON array, in no set order.

    SQLite's driver gives up the GIL for each row, and beside a busy thread it takes milliseconds
    to get it back. One row avoids that.
    """
    return _Collect(value)


def json_text(document: ColumnElement[Any], parameter: str) -> ColumnElement[str]:
    """The text under a key of a JSON object. The key must hold no quote or backslash."""
    return type_coerce(_Member(document, bindparam(parameter, type_=Text)), Text)


def unindexed(value: ColumnElement[Any]) -> ColumnElement[Any]:
    """Keeps the planner from starting its search at this column."""
    hidden = _Unindexed(value)
    hidden.type = value.type
    return hidden


def by_dialect(sqlite: ColumnElement[bool], postgres: ColumnElement[bool]) -> ColumnElement[bool]:
    """A condition that each database gets in a form of its own."""
    return _Either(sqlite, postgres)


def joined_by_key(table: Table, parameter: str) -> Join:
    """The rows of a table that have one of a list of primary keys, each a list of texts."""
    given = Given(parameter)
    same = (column == given.text(place) for place, column in enumerate(table.primary_key))
    return given.table.join(table, and_(*same))


class Given:
    """A list of lists, passed as a parameter, as a table to join."""

    def __init__(self, parameter: str) -> None:
        self.table = _Elements(bindparam(parameter, type_=Text)).table_valued(column("value"))

    def text(self, position: int) -> ColumnElement[str]:
        return _Item(self.table.c.value, literal_column(str(position)))

    def number(self, position: int) -> ColumnElement[int]:
        return cast(self.text(position), BigInteger)


def _construct(**templates: str) -> type[FunctionElement[Any]]:
    """SQL that each database spells in its own way. The first argument may be a number or text."""

    class Construct(FunctionElement[Any]):
        inherit_cache = True

    @compiles(Construct, *templates)
    def render(element: Construct, compiler: SQLCompiler, **options: Any) -> str:
        arguments = list(element.clauses)
        textual = isinstance(arguments[0].type, Text)
        return templates[compiler.dialect.name].format(
            *(compiler.process(argument, **options) for argument in arguments),
            type="text" if textual else "bigint",
            identity="|| ''" if textual else "+ 0",
        )

    return Construct


_Among = _construct(
    sqlite="{0} IN (SELECT value FROM json_each({1}))",
    postgresql="{0} = ANY(ARRAY(SELECT json_array_elements_text({1}::json)::{type}))",
)
_Either = _construct(sqlite="{0}", postgresql="{1}")
_Collect = _construct(
    sqlite="json_group_array({0})", postgresql="coalesce(json_agg({0}), '[]')::text"
)
_Unindexed = _construct(sqlite="+{0}", postgresql="({0} {identity})")
_Item = _construct(sqlite="json_extract({0}, '$[{1}]')", postgresql="({0} ->> {1})")
_Member = _construct(
    sqlite="""json_extract({0}, '$."' || {1} || '"')""", postgresql="({0} ->> {1})"
)
_Elements = _construct(sqlite="json_each({0})", postgresql="json_array_elements({0}::json)")


def _unnested(table: Table, names: Sequence[str]) -> TableValuedAlias:
    arrays = []
    for found in (table.c[name] for name in names):
        if isinstance(found.type, LargeBinary):
            # psycopg's placeholder for binary spares it escaping each byte.
            values = f"%({found.name})b"
        else:
            values = f"ARRAY(SELECT json_array_elements_text(%({found.name})s::json))"
        arrays.append(cast(literal_column(values), ARRAY(found.type)))
    return func.unnest(*arrays).table_valued(*names).render_derived()
