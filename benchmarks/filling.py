"""Large databases, made by the server's own handlers and kept for later runs.

A dataset is a module with a coroutine `fill(filler, count)`. It makes ordinary requests, and
where those would take too long it copies their rows in `filler.database`. PostgreSQL gets a copy
of the SQLite file, table by table.
"""

import asyncio
import contextlib
import hashlib
import importlib
import inspect
import multiprocessing
import sqlite3
import sys
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime

from google.protobuf.message_factory import GetMessageClass
from sqlalchemy import event
from sqlalchemy.dialects import sqlite
from sqlalchemy.schema import CreateIndex, CreateTable

from runwatch_server.app import tune_gc
from runwatch_server.common import logging_config, record_pb2
from runwatch_server.drivers import connect
from runwatch_server.features import registry
from runwatch_server.feed.feed import Feed
from runwatch_server.kernel.store import Store
from runwatch_server.rpc.auth import Authenticator
from runwatch_server.rpc.call import Backend
from runwatch_server.rpc.dispatch import Envelope
from runwatch_server.rpc.memory import Memory
from runwatch_server.rpc.services import build_services
from runwatch_server.settings import Settings
from runwatch_server.sql.counter import Head

# When every dataset begins. To a server that opens one, the time since then is an outage.
START = datetime(2025, 6, 1, tzinfo=UTC)
BATCH = 1000
# An unfinished file is thrown away, so it need not survive a crash.
_HASTE = ("synchronous=OFF", "cache_size=-1000000", "wal_autocheckpoint=250000")


class Filler:
    """The server's handlers, without gRPC, timers or watchers, at a time that the dataset sets."""

    def __init__(self, store, database):
        self.time, self.database = START, database
        store.clock.tick = lambda counter, *_: counter._replace(
            alive_at=round(self.time.timestamp() * 1e6)
        )
        authenticator, settings = Authenticator(store, lambda: None, loopback=True), Settings()
        backend = Backend(store, Feed(Head(0, 0, "")), Memory(settings.tuning))
        services = build_services(backend, authenticator, settings, registry.services(settings))
        self._methods = {
            method.descriptor.name: method
            for service, methods in services.items()
            if service.startswith("runwatch.")
            for method in methods
        }

    async def call(self, name, /, **fields):
        method = self._methods[name]
        request = GetMessageClass(method.descriptor.input_type)(**fields)

        async def read():
            return request.SerializeToString()

        with method.reserve() as reservation:
            response = await method.unary(Envelope(read, reservation, "", None))
        return GetMessageClass(method.descriptor.output_type).FromString(response)

    async def create(self, specs):
        await self.call("BatchCreate", specs=specs)

    async def report(self, reports):
        outcomes = (await self.call("BatchReport", reports=reports)).outcomes
        assert not any(outcome.code for outcome in outcomes), outcomes


def batches(count):
    """The numbers below `count`, in ranges that fit into one call."""
    return [range(start, min(start + BATCH, count)) for start in range(0, count, BATCH)]


async def filled(folder, dataset, count):
    """The path of the dataset's SQLite file, which is made unless an up-to-date one is there."""
    name = f"{dataset.__name__.rpartition('.')[2]}-{count}"
    path = folder / f"{name}-{_fingerprint(dataset)}.db"
    if not path.exists():
        print(f"Filling {path}", file=sys.stderr)
        folder.mkdir(parents=True, exist_ok=True)
        for stale in folder.glob(f"{name}-*"):
            stale.unlink()
        partial = path.with_suffix(".partial.db")
        await _fill(partial, dataset, count)
        partial.rename(path)
    return path


def fill_all(folder, counts):
    """Makes every dataset's files that are missing, on all cores."""
    with ProcessPoolExecutor(None, multiprocessing.get_context("spawn"), tune_gc) as pool:
        fillings = [
            pool.submit(_fill_by_name, folder, dataset.__name__, count)
            for dataset in counts
            for count in counts[dataset]
        ]
    for filling in fillings:
        filling.result()


def copy_to_postgres(path, url):
    """Copies a SQLite file into an empty database, and leaves autovacuum nothing to do there."""
    with connect.connect(url, create=True) as database:
        connect.migrate(database)
        with database.for_operator() as target, contextlib.closing(sqlite3.connect(path)) as source:
            target.exec_driver_sql("SET maintenance_work_mem = '512MB'")
            for table in registry.METADATA.sorted_tables:
                # Autovacuum would not analyse an empty table either.
                if source.execute(f"SELECT 1 FROM {table.name} LIMIT 1").fetchone():
                    _copy_table(table, source, target)
                    target.exec_driver_sql(f"VACUUM ANALYZE {table.name}")


def _copy_table(table, source, target):
    columns = ", ".join(f'"{column.name}"' for column in table.columns)
    target.exec_driver_sql(f"BEGIN; TRUNCATE {table.name}")
    # Building an index at the end takes a fraction of the time that keeping it in step would.
    for index in table.indexes:
        index.drop(target)
    cursor = target.connection.driver_connection.cursor()
    with cursor.copy(f"COPY {table.name} ({columns}) FROM STDIN (FREEZE)") as copy:
        for row in source.execute(f"SELECT {columns} FROM {table.name}"):
            copy.write_row(row)
    for index in table.indexes:
        index.create(target)
    target.exec_driver_sql("COMMIT")


def _fill_by_name(folder, name, count):
    asyncio.run(filled(folder, importlib.import_module(name), count))


def _fingerprint(dataset):
    """It changes with the schema, the stored messages and the dataset's code."""
    parts = [inspect.getsource(dataset), record_pb2.DESCRIPTOR.serialized_pb.hex()]
    dialect = sqlite.dialect()
    for table in registry.METADATA.sorted_tables:
        statements = CreateTable(table), *map(CreateIndex, table.indexes)
        parts += [str(statement.compile(dialect=dialect)) for statement in statements]
    return hashlib.sha256("".join(sorted(parts)).encode()).hexdigest()[:12]


async def _fill(path, dataset, count):
    # The writer's warnings that it has fallen behind would land in the table of results.
    logging_config.configure("error")
    with connect.connect(str(path), create=True) as database:
        event.listen(database.engine, "connect", _make_haste)
        connect.migrate(database)
        with contextlib.closing(
            Store(database, registry.PARTS, Settings.max_queue, lambda _: None)
        ) as store:
            await dataset.fill(Filler(store, database), count)
            # The writer may still be closing when the file is renamed, so the log is emptied here.
            with database.for_operator() as connection:
                busy = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
                assert not busy


def _make_haste(connection, _):
    for setting in _HASTE:
        connection.execute(f"PRAGMA {setting}")
