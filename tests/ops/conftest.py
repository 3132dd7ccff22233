import contextlib

import pytest

from tests.support.api import Api


@pytest.fixture
def connect():
    with contextlib.ExitStack() as stack:
        yield lambda server, **options: stack.enter_context(Api(server.address, **options))
