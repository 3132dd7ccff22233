"""From a value of `--db` to a database with today's schema."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

from sqlalchemy import Connection, inspect, make_url

from runwatch.shared.errors import SetupError
from runwatch_server.drivers.sqlite import Sqlite
from runwatch_server.migrations.backfill import backfill
from runwatch_server.settings import Tuning
from runwatch_server.sql.database import Database
from runwatch_server.sql.schema import FORMAT, VERSION_TABLE

# It stands in place of the format from the start of a `db copy` until its commit.
UNFINISHED_COPY = "unfinished copy"
EARLIER_FORMATS = {f"{number:04}" for number in range(1, int(FORMAT))}


@contextlib.contextmanager
def connect(db: str, *, create: bool, tuning: Tuning | None = None) -> Iterator[Database]:
    database = _database(db.strip(), create, tuning or Tuning())
    try:
        if not create:
            _require_schema(database)
        yield database
    finally:
        database.engine.dispose()


def is_postgres(db: str) -> bool:
    scheme, colon, _ = db.strip().lower().partition("://")
    return bool(colon) and scheme in ("postgres", "postgresql", "postgresql+psycopg")


def migrate(database: Database) -> None:
    """Brings the schema up to date in one transaction. Of several servers, one does it."""
    with database.for_operator() as connection:
        if read_version(connection) != FORMAT:
            database.lock_schema(connection)
            upgrade(database, connection)
            connection.commit()


def upgrade(database: Database, connection: Connection) -> None:
    """Runs the migrations in the transaction that `lock_schema` began, and leaves it open."""
    # Alembic is slow to import, and most starts have nothing to migrate.
    from alembic import command, config, script

    settings = config.Config()
    settings.set_main_option("script_location", "runwatch_server:migrations")
    scripts = script.ScriptDirectory.from_config(settings)
    version = read_version(connection)
    if version is None:
        _require_no_clash(database, connection)
    elif version == UNFINISHED_COPY:
        raise SetupError(
            f"a copy into {database.label} has not finished; run `runwatch db copy` again"
        )
    elif version not in {known.revision for known in scripts.walk_revisions()}:
        raise SetupError(
            f"{database.label} was written by a newer release of Runwatch; upgrade this one"
        )
    elif version != FORMAT:
        database.lock_tables(connection, _our_tables(connection))
    settings.attributes.update(connection=connection, version_table=VERSION_TABLE)
    command.upgrade(settings, "head")
    if version == "0001":
        backfill(database.session(connection))


def _require_schema(database: Database) -> None:
    """Keeps a command that is aimed at the wrong database from making the tables there."""
    with database.for_operator() as connection:
        if read_version(connection) is None:
            raise SetupError(f"{database.label} is not a Runwatch database; check --db")


def read_version(connection: Connection) -> str | None:
    if not inspect(connection).has_table(VERSION_TABLE):
        return None
    return connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar()


def _our_tables(connection: Connection) -> list[str]:
    """The existing tables that have one of our names, with the counter first."""
    # The features are slow to import, and most commands have nothing to migrate.
    from runwatch_server.features.registry import METADATA

    found = set(inspect(connection).get_table_names()) & set(METADATA.tables)
    return sorted(found, key=lambda name: (name != "counter", name))


def _require_no_clash(database: Database, connection: Connection) -> None:
    if taken := _our_tables(connection):
        raise SetupError(
            f"{database.label} has another program's table {taken[0]!r}; "
            "give Runwatch a database of its own"
        )


def _database(db: str, create: bool, tuning: Tuning) -> Database:
    if "://" not in db:
        # As a file's name, a mistyped URL would be printed with its password.
        if re.search(r"password\s*=|dbname\s*=|:.*@|^postgres(ql)?:", db, re.IGNORECASE):
            raise SetupError("write --db as a URL: postgresql://user:password@host/database")
        return _sqlite(db, create)
    scheme, _, rest = db.partition("://")
    scheme = scheme.lower()
    if not re.fullmatch(r"[\w+]+", scheme):
        raise SetupError("write --db as a URL: postgresql://user:password@host/database")
    if scheme in ("sqlite", "sqlite+pysqlite"):
        return _sqlite(make_url(f"sqlite:///{rest.partition('/')[2]}").database or "", create)
    if not is_postgres(db):
        raise SetupError(f"--db takes a file, a sqlite:// or a postgresql:// URL, not {scheme}://")
    try:
        # Installed without its binary part, it may be there and yet fail to load.
        import psycopg  # noqa: F401
    except ImportError:
        raise SetupError("PostgreSQL needs an extra: pip install 'runwatch[postgres]'") from None
    from runwatch_server.drivers.postgres import Postgres

    return Postgres(db, tuning)


def _sqlite(path: str, create: bool) -> Sqlite:
    if path in ("", ":memory:"):
        raise SetupError("--db must name a file: an answered write has to outlast the server")
    return Sqlite(Path(path), create=create)
