from contextlib import contextmanager

import pytest

from runwatch_server.drivers import connect


@contextmanager
def _opened(db):
    with connect.connect(db, create=True) as database:
        connect.migrate(database)
        yield database


@pytest.fixture
def database(db):
    with _opened(db) as opened:
        yield opened


@pytest.fixture
def session(database):
    with database.engine.connect() as connection:
        yield database.session(connection)


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def lasting_session(request, tmp_path_factory):
    """A session on a database that a module's tests share, on each kind in turn."""
    if request.param == "postgres":
        db = request.getfixturevalue("postgres").create_database()
    else:
        db = str(tmp_path_factory.mktemp("store") / "db")
    with _opened(db) as database, database.engine.connect() as connection:
        yield database.session(connection)
