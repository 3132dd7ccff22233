"""From a value of `--db` to a database with today's schema."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import URL, Connection, inspect, make_url
from sqlalchemy.exc import ArgumentError

from runwatch_server.problems import SetupError
from runwatch_server.store.database import Database
from runwatch_server.store.sqlite import Sqlite
from runwatch_server.store.tables import metadata

# Our own name, so that the database may hold another Alembic project too.
VERSION_TABLE = "runwatch_version"
# The value is not repeated: it may hold a password.
_URL_ADVICE = (
    "--db is not a URL like postgresql://user:password@host:5432/database; "
    "percent-encode any @, / or : in the user's name or password"
)


@contextlib.contextmanager
def connect(db: str, *, create: bool) -> Iterator[Database]:
    database = _database(db.strip(), create)
    try:
        if not create:
            _require_schema(database)
        yield database
    finally:
        database.engine.dispose()


def migrate(database: Database) -> None:
    """Safe beside other servers that do the same: one migrates, in one transaction."""
    config = Config()
    config.set_main_option("script_location", "runwatch_server.store:migrations")
    scripts = ScriptDirectory.from_config(config)
    with database.for_operator() as connection:
        if _version(connection) == scripts.get_current_head():
            return
        database.lock_schema(connection)
        version = _version(connection)
        if version is None:
            _require_no_clash(database, connection)
        elif version not in {script.revision for script in scripts.walk_revisions()}:
            raise SetupError(
                f"{database.label} was written by a newer release of Runwatch; upgrade this one"
            )
        config.attributes.update(connection=connection, version_table=VERSION_TABLE)
        command.upgrade(config, "head")
        database.commit(connection)


def _require_schema(database: Database) -> None:
    """Or a command aimed at the wrong database would make the tables there, and succeed."""
    with database.for_operator() as connection:
        if _version(connection) is None:
            raise SetupError(f"{database.label} is not a Runwatch database; check --db")


def _version(connection: Connection) -> str | None:
    context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
    return context.get_current_revision()


def _require_no_clash(database: Database, connection: Connection) -> None:
    if taken := sorted(set(inspect(connection).get_table_names()) & set(metadata.tables)):
        raise SetupError(
            f"{database.label} has another program's table {taken[0]!r}; "
            "give Runwatch a database of its own"
        )


def _database(db: str, create: bool) -> Database:
    if "://" not in db:
        # As a file's name, a mistyped URL would be printed with its password.
        if re.search(r"password\s*=|dbname\s*=|:.*@|^postgres(ql)?:", db, re.IGNORECASE):
            raise SetupError("write --db as a URL: postgresql://user:password@host/database")
        return _sqlite(db, create)
    url = _url(db)
    scheme = url.drivername.lower()
    if scheme in ("sqlite", "sqlite+pysqlite"):
        return _sqlite(url.database or "", create)
    if scheme not in ("postgres", "postgresql", "postgresql+psycopg"):
        raise SetupError(f"--db takes a file, a sqlite:// or a postgresql:// URL, not {scheme}://")
    try:
        # Installed without its binary part, it may be there and yet fail to load.
        import psycopg  # noqa: F401
    except ImportError:
        raise SetupError("PostgreSQL needs an extra: pip install 'runwatch[postgres]'") from None
    from runwatch_server.store.postgres import Postgres

    try:
        return Postgres(url)
    except ArgumentError:
        raise SetupError(_URL_ADVICE) from None


def _sqlite(path: str, create: bool) -> Sqlite:
    if path in ("", ":memory:"):
        raise SetupError("--db must name a file: an answered write has to outlast the server")
    return Sqlite(Path(path), create=create)


def _url(db: str) -> URL:
    try:
        url = make_url(db)
    except (ArgumentError, ValueError):
        raise SetupError(_URL_ADVICE) from None
    # The rest of the password would pass for the host.
    if url.password and db.count("@") > 1:
        raise SetupError(_URL_ADVICE)
    return url
