"""Sends statements to PostgreSQL together, in one round trip.

This is the only module that uses psycopg's undocumented parts, `generators` and `Connection.wait`,
which are why its version has an upper bound. Its public pipeline takes a cursor for each statement,
gives up the GIL after each, and forgets every prepared statement at the end of a snapshot.
"""

import contextlib
import itertools
import os
import re
import socket
import time
from collections.abc import Generator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import psycopg
from psycopg import generators, pq
from psycopg.adapt import PyFormat, Transformer

from runwatch_server.sql.prepared import Parameters
from runwatch_server.sql.session import Rows

_MOST_PREPARED = 500
_PLACEHOLDER = re.compile(r"%\((\w+)\)([sb])|%%")
_numbers = itertools.count()
# Since when each connection has been waiting for an answer.
_asked_at: dict["TimedConnection", float] = {}


class TimedConnection(psycopg.Connection[Any]):
    @staticmethod
    def waiting_longer_than(seconds: float) -> list["TimedConnection"]:
        too_early = time.monotonic() - seconds
        return [connection for connection, at in _asked_at.copy().items() if at < too_early]

    def wait(self, *args: Any, **options: Any) -> Any:
        _asked_at[self] = time.monotonic()
        try:
            return super().wait(*args, **options)
        finally:
            del _asked_at[self]

    def cut(self) -> None:
        """Shuts the socket, so that the thread that waits on it gets an OperationalError."""
        with (
            contextlib.suppress(OSError, psycopg.Error),
            socket.socket(fileno=os.dup(self.fileno())) as twin,
        ):
            twin.shutdown(socket.SHUT_RDWR)


class _Text(NamedTuple):
    """A statement with libpq's numbered placeholders."""

    sql: bytes
    names: list[str]
    formats: list[PyFormat]


class Pipeline:
    def __init__(self, connection: psycopg.Connection[Any], *, prepare: bool) -> None:
        self._connection = connection
        self._adapter = Transformer(connection)
        self._room = _MOST_PREPARED if prepare else 0
        self._prepared: dict[tuple[bytes, Sequence[int] | None], bytes] = {}

    def run(self, statements: Sequence[tuple[str, Parameters | None]]) -> list[Rows]:
        """Returns each statement's rows. The first that fails is raised, and ends the rest."""
        adapter, pgconn = self._adapter, self._connection.pgconn
        bound = []
        for sql, values in statements:
            text = _numbered(sql, values is not None)
            given = [values[name] for name in text.names] if values else []
            dumped = adapter.dump_sequence(given, text.formats)
            bound.append(((text.sql, adapter.types), dumped, adapter.formats))
        # For each result to come: the statement that it prepares, if that is what it does.
        expected: list[tuple[bytes, Sequence[int] | None] | None] = []
        try:
            pgconn.enter_pipeline_mode()
            for key, dumped, formats in bound:
                if key not in self._prepared and len(self._prepared) < self._room:
                    self._prepared[key] = b"runwatch_%d" % next(_numbers)
                    pgconn.send_prepare(self._prepared[key], *key)
                    expected.append(key)
                if name := self._prepared.get(key):
                    pgconn.send_query_prepared(name, dumped, formats, pq.Format.BINARY)
                else:
                    pgconn.send_query_params(key[0], dumped, key[1], formats, pq.Format.BINARY)
                expected.append(None)
            pgconn.pipeline_sync()
            results = self._connection.wait(_exchange(pgconn, len(expected)))
            pgconn.exit_pipeline_mode()
        except BaseException:
            # Answers that are still on their way would be taken for the next statements'.
            self._connection.close()
            raise
        for prepared, result in zip(expected, results, strict=True):
            if prepared and result.status != pq.ExecStatus.COMMAND_OK:
                del self._prepared[prepared]
        for result in results:
            if result.status == pq.ExecStatus.FATAL_ERROR:
                raise psycopg.errors.error_from_result(result)
        return [self._rows(one) for key, one in zip(expected, results, strict=True) if not key]

    def _rows(self, result: pq.abc.PGresult) -> Rows:
        if not result.ntuples:
            return []
        self._adapter.set_pgresult(result)
        rows: Rows = self._adapter.load_rows(0, result.ntuples, tuple)
        self._adapter.set_pgresult(None)
        return rows


def _exchange(pgconn: pq.abc.PGconn, count: int) -> Generator[Any, Any, list[pq.abc.PGresult]]:
    yield from generators.send(pgconn)
    results = []
    # One more marks the end.
    for _ in range(count + 1):
        results += yield from generators.fetch_many(pgconn)
    if len(results) != count + 1 or results[-1].status != pq.ExecStatus.PIPELINE_SYNC:
        raise psycopg.OperationalError(pgconn.get_error_message())
    return results[:-1]


@lru_cache(maxsize=2 * _MOST_PREPARED)
def _numbered(sql: str, has_parameters: bool) -> _Text:
    formats: dict[str, PyFormat] = {}

    def number(found: re.Match[str]) -> str:
        if not found[1]:
            return "%"
        formats.setdefault(found[1], PyFormat(found[2]))
        return f"${list(formats).index(found[1]) + 1}"

    text = _PLACEHOLDER.sub(number, sql) if has_parameters else sql
    return _Text(text.encode(), list(formats), list(formats.values()))
