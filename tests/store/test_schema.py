import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import inspect

from runwatch_server.common.access import SERVER
from runwatch_server.drivers import connect
from runwatch_server.features.registry import METADATA
from runwatch_server.kernel.writes.report import ApplyReports
from tests.lifecycle.clocked_store import SCOPE
from tests.store.transactions import begin, create_many, report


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


@pytest.mark.slow
def test_a_report_on_postgres_finds_room_beside_its_row(postgres):
    with connect.connect(postgres.create_database(), create=True) as database:
        connect.migrate(database)
        with database.engine.connect() as connection:
            session = database.session(connection)
            create_many(session, SCOPE, [{"id": f"op{n}"} for n in range(200)])
            reports = [report(SCOPE, "op0", {"requeue": {"reason": "QUEUE_REASON_BUDGET"}})]
            tx = begin(session, write := ApplyReports(reports, SERVER, begun=False))
            write.run(tx)
            tx.flush()
            in_place = "SELECT pg_stat_get_xact_tuples_hot_updated('operations'::regclass)"
            assert session.send(in_place).scalar == 1


def test_every_connection_syncs_its_commits_to_disk(database):
    with database.engine.connect() as connection:
        if database.shared:
            connection.exec_driver_sql("SET synchronous_commit = off")
        database.session(connection).lock_counter()
        asked = "SHOW synchronous_commit" if database.shared else "PRAGMA synchronous"
        assert connection.exec_driver_sql(asked).scalar() == ("on" if database.shared else 2)
