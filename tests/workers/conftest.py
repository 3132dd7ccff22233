import sys
from pathlib import Path

import pytest

import runwatch
from runwatch._worker.notices import Notices
from tests.support import processes
from tests.support.servers import clean_environment
from tests.workers.flavours import done


@pytest.fixture(params=["Client", "AsyncClient"])
def flavour(request):
    return request.param


@pytest.fixture
async def connect(flavour, workspace):
    clients = []

    def make(address, **options):
        clients.append(getattr(runwatch, flavour)(address, **{"workspace": workspace} | options))
        return clients[-1]

    yield make
    for client in clients:
        await done(client.close())


@pytest.fixture
def rw(connect, server):
    return connect(server.address)


@pytest.fixture
def no_news(monkeypatch):
    """Claims get no notices, so only their own calls and their renewals tell them anything."""
    monkeypatch.setattr(Notices, "_pass_on", lambda *_: None)


@pytest.fixture
def boss(server, workspace):
    """Submits, cancels and looks on."""
    with runwatch.Client(server.address, workspace=workspace) as client:
        yield client


@pytest.fixture
def run_python(server, workspace):
    """Runs a script against the shared server in a process of its own, and gives its output."""

    def run(script, *arguments, **variables):
        variables |= {"RUNWATCH_ADDRESS": server.address, "RUNWATCH_WORKSPACE": workspace}
        command = [sys.executable, "-c", script, *arguments]
        finished = processes.run(command, env=clean_environment(**variables))
        assert (finished.returncode, "Traceback" in finished.stderr) == (0, False), finished.stderr
        return finished.stdout

    return run


@pytest.fixture
def start_worker(flavour, server, workspace, tmp_path):
    """Starts worker_program.py in a process of its own."""
    started = []

    def start(*arguments, address=server.address):
        program = Path(__file__).with_name("worker_program.py")
        environment = clean_environment(RUNWATCH_ADDRESS=address, RUNWATCH_WORKSPACE=workspace)
        with (tmp_path / "workers.log").open("a") as log:
            command = [sys.executable, program, flavour, *arguments]
            started.append(processes.start(command, env=environment, stdout=log, stderr=log))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()
    assert "Traceback" not in (tmp_path / "workers.log").read_text()
