import pytest

from runwatch_server.store import opening


@pytest.fixture
def database(db):
    with opening.connect(db, create=True) as opened:
        opening.migrate(opened)
        yield opened
