import contextlib
import sys
from pathlib import Path

import pytest

from tests.support.servers import Server, eventually, serving


class GatedServer(Server):
    def __init__(self, db, folder):
        command = sys.executable, Path(__file__).with_name("gated_server.py")
        super().__init__(db, folder, command=command, GATES=str(folder))
        self._gates = folder

    def passes(self, gate):
        return self.log.count(f"gate {gate}\n")

    @contextlib.contextmanager
    def holding(self, gate):
        """Gives a wait for the server to arrive there."""
        before, barrier = self.passes(gate), self._gates / gate
        barrier.touch()
        try:
            yield lambda: eventually(lambda: self.passes(gate) > before, 45)
        finally:
            barrier.unlink()


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def gated(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gated")
    db = folder / "runwatch.db"
    if request.param == "postgres":
        db = request.getfixturevalue("postgres").create_database()
    with serving(GatedServer(db, folder)) as server:
        yield server
