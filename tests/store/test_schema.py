from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import inspect

from runwatch_server.drivers import connect
from runwatch_server.features.registry import METADATA


def test_the_migrations_make_the_declared_schema(database):
    options = {"version_table": connect.VERSION_TABLE}
    with database.engine.connect() as connection:
        context = MigrationContext.configure(connection, opts=options)
        assert compare_metadata(context, METADATA) == []


def test_the_migrations_make_the_declared_partial_indexes(database):
    """Alembic's comparison overlooks an index's condition."""
    option = f"{database.engine.dialect.name}_where"

    def plain(condition):
        return str(condition).replace("(", "").replace(")", "")

    for table in METADATA.sorted_tables:
        declared = {index.name: plain(index.dialect_kwargs[option]) for index in table.indexes}
        found = inspect(database.engine).get_indexes(table.name)
        assert declared == {
            index["name"]: plain(index.get("dialect_options", {}).get(option)) for index in found
        }


def test_migrating_again_changes_nothing(database):
    with database.engine.connect() as connection:
        before = database.session(connection).read_head()
        connect.migrate(database)
        assert database.session(connection).read_head() == before


def test_every_connection_syncs_its_commits_to_disk(database):
    with database.engine.connect() as connection:
        if database.shared:
            connection.exec_driver_sql("SET synchronous_commit = off")
        database.session(connection).lock_counter()
        asked = "SHOW synchronous_commit" if database.shared else "PRAGMA synchronous"
        assert connection.exec_driver_sql(asked).scalar() == ("on" if database.shared else 2)
