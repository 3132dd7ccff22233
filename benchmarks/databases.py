"""New databases of either kind, each a copy of a dataset, so that no row changes another's."""

import contextlib
import functools
import os
import shutil

from benchmarks import filling
from benchmarks.results import SQLITE
from benchmarks.systems.ours import unique
from tests.support.postgres import Postgres, sql


class Databases(contextlib.ExitStack):
    def __init__(self, folder, filled):
        super().__init__()
        self._folder, self._filled = folder, filled
        self._templates = {}

    @functools.cached_property
    def cluster(self):
        cluster = Postgres(fsync=True)
        self.callback(cluster.close)
        return cluster.start()

    @contextlib.asynccontextmanager
    async def copy(self, kind, dataset, count):
        """Gives a value for `--db`, and deletes the database afterwards."""
        source = await filling.filled(self._filled, dataset, count)
        with (self._sqlite if kind == SQLITE else self._postgres)(source) as db:
            yield db

    @contextlib.contextmanager
    def _sqlite(self, source):
        path = shutil.copyfile(source, self._folder / f"{unique('copy')}.db")
        # Or the kernel would write the copy out during the samples.
        with path.open("rb+") as copy:
            os.fsync(copy)
        try:
            yield str(path)
        finally:
            path.unlink()

    @contextlib.contextmanager
    def _postgres(self, source):
        admin, name = self.cluster.url(), unique("copy")
        if source not in self._templates:
            url = self.cluster.create_database()
            filling.copy_to_postgres(source, url)
            self._templates[source] = url.rpartition("/")[2]
        # From version 15 on, the default is to copy through the WAL, which takes far longer.
        ((version,),) = sql(admin, "SHOW server_version_num")
        strategy = "STRATEGY FILE_COPY" if int(version) >= 150_000 else ""
        sql(admin, f'CREATE DATABASE "{name}" TEMPLATE {self._templates[source]} {strategy}')
        try:
            yield self.cluster.url(name)
        finally:
            sql(admin, f'DROP DATABASE "{name}" WITH (FORCE)')
