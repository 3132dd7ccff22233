"""The clients work wherever Python services make them."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import runwatch
from tests.client.counts import await_watchers
from tests.support import processes
from tests.support.servers import clean_environment


def round_trip(rw, value):
    run = rw.create_run()
    rw.reporter(run.id).succeed(value)
    return rw.result(run.id)


async def async_round_trip(rw, value):
    run = await rw.create_run()
    waiting = asyncio.create_task(rw.result(run.id))
    await rw.reporter(run.id).succeed(value)
    return await waiting


def test_threads_share_a_client_or_make_their_own(other, server, workspace):
    def work(number):
        with runwatch.Client(server.address, workspace=workspace) as own:
            return round_trip(own if number % 2 else other, number)

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(work, range(16))) == list(range(16))


async def test_the_blocking_client_works_in_a_running_loop(other):
    assert round_trip(other, 1) == 1
    assert [event.operation.result for event in other.watch(done=True, until_done=True)] == [1]


@pytest.mark.slow
def test_one_async_client_serves_loops_in_turn_and_at_once(server, workspace):
    rw = runwatch.AsyncClient(server.address, workspace=workspace)

    def work(number):
        return asyncio.run(async_round_trip(rw, number))

    assert list(map(work, range(3))) == list(range(3))
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(work, range(24))) == list(range(24))


@pytest.mark.slow
def test_a_loop_that_ends_with_a_watch_open_lets_go_of_it(server, workspace):
    rw, kept = runwatch.AsyncClient(server.address, workspace=workspace), []

    async def begin():
        await rw.create_run()
        kept.append(rw.watch())
        await anext(kept[-1])
        kept.append(asyncio.create_task(rw.wait((await rw.create_run()).id)))
        await asyncio.to_thread(await_watchers, server, 2)

    for _ in range(2):
        asyncio.run(begin())
        await_watchers(server, 0)


def test_closing_lets_a_wait_finish(rw, other, server, meanwhile):
    run = rw.create_run()
    await_watchers(server, 0)
    waiting = meanwhile(rw.result, run.id)
    await_watchers(server, 1)
    rw.close()
    other.reporter(run.id).succeed(1)
    assert waiting.result(30) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("parent", "said"),
    [
        ("nothing", "both work"),
        ("used", "both work"),
        ("waiting", "both work"),
        ("loop-open", "this process was forked while grpc.aio was in use"),
    ],
)
def test_under_a_prefork_server(server, workspace, parent, said):
    finished = processes.run(
        [sys.executable, Path(__file__).with_name("prefork.py"), parent],
        env=clean_environment(RUNWATCH_ADDRESS=server.address, RUNWATCH_WORKSPACE=workspace),
        timeout=90,
    )
    assert finished.returncode == 0, finished.stderr
    assert [line[: len(said)] for line in finished.stdout.splitlines()] == [said] * 2
