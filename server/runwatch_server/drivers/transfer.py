"""Copies a SQLite database into an empty PostgreSQL one, table by table, and verifies the copy.

The tables' metadata drives it, so a new table needs no code here.
"""

import contextlib
import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import msgspec
import psycopg
from sqlalchemy import JSON, Boolean, Connection, Table, func, inspect, select
from sqlalchemy.exc import DBAPIError

from runwatch.shared.errors import SetupError
from runwatch_server.common import bounds
from runwatch_server.drivers import connect
from runwatch_server.features.registry import METADATA
from runwatch_server.sql.database import Database, driver_text
from runwatch_server.sql.schema import VERSION_TABLE

Row = Sequence[Any]
# It is told how many steps are done, and of how many. Each row is copied and then verified.
OnProgress = Callable[[int, int], None]

# libpq buffers whatever the server has not yet taken, so each COPY is kept to this size.
_BATCH_BYTES = 4 * bounds.MIB
_BATCH_ROWS = 5000
_ENCODER = msgspec.msgpack.Encoder(order="sorted")


def transfer(source: Database, target: Database, on_progress: OnProgress) -> int:
    """Returns the number of rows. The target gets all of them in one commit, or none."""
    with _reserve(source), source.for_operator() as reader:
        with target.for_operator() as writer:
            _require_empty(target, writer)
        # An older format is migrated in a transaction that is never committed, so the file can
        # still be served by the release that wrote it.
        source.lock_schema(reader)
        connect.upgrade(source, reader)
        counts = (select(func.count()).select_from(table) for table in METADATA.sorted_tables)
        total, done = sum(reader.execute(count).scalar_one() for count in counts), 0

        def advance(rows: int) -> None:
            nonlocal done
            on_progress(done := done + rows, 2 * total)

        with target.for_operator() as writer:
            _mark_unfinished(target, writer)
            _make_tables(target, writer)
            for table in METADATA.sorted_tables:
                try:
                    written = _write(writer, table, _read_source(reader, table), advance)
                    if _read_back(writer, table, advance) != written:
                        raise SetupError(f"the copy of the table {table.name} differs from it")
                except psycopg.Error as error:
                    raise SetupError(
                        f"cannot copy the table {table.name} to {target.label}: "
                        f"{driver_text(error)}"
                    ) from None
            writer.commit()
    return total


@contextlib.contextmanager
def _reserve(source: Database) -> Iterator[None]:
    """Holds a server's lock, so that none starts on the source meanwhile."""
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(source.reserve())
        except SetupError as error:
            cause = str(error).partition("; ")[0]
            raise SetupError(f"{cause}; a copy needs the file to itself") from None
        yield


def _require_empty(target: Database, writer: Connection) -> None:
    found = set(inspect(writer).get_table_names())
    if connect.read_version(writer) == connect.UNFINISHED_COPY:
        found.remove(VERSION_TABLE)
    if found:
        raise SetupError(
            f"{target.label} is not empty: it has the table {min(found)!r}; "
            "copy into a new database"
        )


def _mark_unfinished(target: Database, writer: Connection) -> None:
    """Keeps servers from taking the target for a new database, should the copy be cut short."""
    target.lock_schema(writer)
    _require_empty(target, writer)
    writer.exec_driver_sql(
        f"CREATE TABLE IF NOT EXISTS {VERSION_TABLE} AS "
        f"SELECT '{connect.UNFINISHED_COPY}'::text AS version_num"
    )
    writer.commit()


def _make_tables(target: Database, writer: Connection) -> None:
    target.lock_schema(writer)
    # Another copy may have finished while this one waited for the lock.
    _require_empty(target, writer)
    writer.exec_driver_sql(f"DROP TABLE {VERSION_TABLE}")
    connect.upgrade(target, writer)
    # The migrations put in a counter and a key of their own.
    writer.exec_driver_sql(f"TRUNCATE {', '.join(map(_quoted, METADATA.tables))}")


def _read_source(reader: Connection, table: Table) -> Iterator[Row]:
    try:
        yield from reader.exec_driver_sql(f"SELECT {_columns(table)} FROM {_quoted(table.name)}")
    except DBAPIError as error:
        # It would otherwise pass for a failure of the target.
        cause = driver_text(error)
        raise SetupError(f"cannot read the table {table.name} of the source: {cause}") from None


def _write(
    writer: Connection, table: Table, rows: Iterable[Row], advance: Callable[[int], None]
) -> int:
    """Returns the checksum of the rows, for comparison with that of `_read_back`."""
    checksum = 0
    statement = f"COPY {_quoted(table.name)} ({_columns(table)}) FROM STDIN"
    for batch in _batches(rows):
        with _cursor(writer) as cursor, cursor.copy(statement) as copy:
            for row in batch:
                copy.write_row(row)
        checksum += _checksum(writer, table, batch)
        advance(len(batch))
    return checksum


def _read_back(writer: Connection, table: Table, advance: Callable[[int], None]) -> int:
    checksum = 0
    with _cursor(writer) as cursor:
        # SQLite gives JSON as text, so it is read as text here too.
        columns = ", ".join(
            _quoted(column.name) + ("::text" if _is_json(writer, column.type) else "")
            for column in table.columns
        )
        query = f"SELECT {columns} FROM {_quoted(table.name)}"
        types = [column.type_code for column in cursor.execute(f"{query} LIMIT 0").description]
        with cursor.copy(f"COPY ({query}) TO STDOUT (FORMAT binary)") as copy:
            copy.set_types(types)
            for batch in _batches(copy.rows()):
                checksum += _checksum(writer, table, batch)
                advance(len(batch))
    return checksum


def _batches(rows: Iterable[Row]) -> Iterator[list[Row]]:
    batch: list[Row] = []
    size = 0
    for row in rows:
        batch.append(row := tuple(row))
        size += len(_ENCODER.encode(row))
        if size >= _BATCH_BYTES or len(batch) >= _BATCH_ROWS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _checksum(writer: Connection, table: Table, batch: list[Row]) -> int:
    """It is a sum, since the two databases give their rows in different orders."""
    # SQLite keeps truths as numbers, and PostgreSQL respells JSON.
    readers = [
        (place, bool if isinstance(column.type, Boolean) else json.loads)
        for place, column in enumerate(table.columns)
        if isinstance(column.type, Boolean) or _is_json(writer, column.type)
    ]
    digests = 0
    for row in map(list, batch):
        for place, read in readers:
            if row[place] is not None:
                row[place] = read(row[place])
        digests += int.from_bytes(hashlib.blake2b(_ENCODER.encode(row), digest_size=16).digest())
    return digests


def _is_json(writer: Connection, type: Any) -> bool:
    return isinstance(type.dialect_impl(writer.dialect), JSON)


def _cursor(writer: Connection) -> Any:
    return writer.connection.cursor()


def _columns(table: Table) -> str:
    return ", ".join(_quoted(column.name) for column in table.columns)


def _quoted(name: str) -> str:
    return f'"{name}"'
