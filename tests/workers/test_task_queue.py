"""`track` inside a real RQ worker, on a real Redis."""

import subprocess
import sys
from pathlib import Path

import pytest
import redis
import rq

from tests.support.servers import clean_environment, eventually

pytestmark = pytest.mark.slow

WORKER = """
import sys, redis, rq, queue_tasks
# RQ's listener for commands is not needed, and it can take a minute to stop.
rq.Worker.subscribe = rq.Worker.unsubscribe = lambda _: None
rq.Worker(["default"], connection=redis.Redis(unix_socket_path=sys.argv[1])).work(burst=True)
"""


@pytest.fixture
def broker(program, tmp_path_factory):
    socket = tmp_path_factory.mktemp("redis") / "socket"
    command = [program("redis-server"), "--port", "0", "--unixsocket", socket, "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=socket.parent) as process:
        try:
            eventually(socket.exists)
            yield str(socket)
        finally:
            process.kill()


@pytest.mark.parametrize("used", ["", "yes"], ids=["made at import", "used before the fork"])
def test_forked_tasks_publish_their_status(broker, server, workspace, boss, used):
    with redis.Redis(unix_socket_path=broker) as connection:
        queue = rq.Queue(connection=connection)
        tasks = [
            queue.enqueue("queue_tasks.resize", "longer-than-its-lease", True),
            queue.enqueue("queue_tasks.crash", "crash"),
            queue.enqueue("queue_tasks.resize", "quick", False),
            queue.enqueue("queue_tasks.resize_with_asyncio", "asyncio"),
        ]
        subprocess.run(
            [sys.executable, "-c", WORKER, broker],
            cwd=Path(__file__).parent,
            env=clean_environment(
                RUNWATCH_ADDRESS=server.address, RUNWATCH_WORKSPACE=workspace, USE_BEFORE_FORK=used
            ),
            check=True,
            timeout=90,
        )
        assert [task.get_status() for task in tasks] == ["finished", "failed", *["finished"] * 2]
    assert boss.get("crash").failure.message == "no such size"
    assert len({run.result["pid"] for run in boss.list(names="resize", states="succeeded")}) == 3
