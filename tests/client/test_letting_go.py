"""However a wait is left, the server's watcher goes; and a stalled reader holds little."""

import asyncio
import contextlib
import signal
import sys
import threading

import anyio
import psutil
import pytest

import runwatch
from runwatch.v1.update_pb2 import Update
from tests.client.counts import await_watchers
from tests.client.piped import Piped
from tests.support.servers import clean_environment, eventually


@pytest.fixture(autouse=True)
def work(other, server):
    other.create_generation(id="open", group="g", image_count=2)
    other.reporter("open").image(0)
    other.cancel(other.create_run(group="g").id)
    await_watchers(server, 0)


def iterators(rw):
    return [lambda: rw.watch(group="g"), lambda: rw.as_completed(group="g")]


def test_break_exception_and_timeout(other, server):
    threads = set(threading.enumerate())
    for begin in iterators(other):
        for _ in begin():
            await_watchers(server, 1)
            break
        await_watchers(server, 0)
        with contextlib.suppress(ZeroDivisionError):
            for _ in begin():
                raise ZeroDivisionError
        await_watchers(server, 0)
    assert not other.wait("open", timeout=0.05).done
    await_watchers(server, 0)
    eventually(lambda: set(threading.enumerate()) <= threads)


@pytest.mark.slow
def test_ctrl_c(other, server, meanwhile):
    def interrupt():
        await_watchers(server, 1)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    # A shell's background job ignores SIGINT.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        for wait in (
            lambda: other.wait("open"),
            lambda: other.group("g", wait=None),
            lambda: list(other.images("open")),
        ):
            meanwhile(interrupt)
            with pytest.raises(KeyboardInterrupt) as kept:
                wait()
            await_watchers(server, 0)
            del kept
    finally:
        signal.signal(signal.SIGINT, before)


@pytest.mark.slow
async def test_break_exception_timeout_and_cancel_in_asyncio(server, workspace):
    async def watchers(count):
        await asyncio.to_thread(await_watchers, server, count)

    async def drain(items):
        return [item async for item in items]

    async with runwatch.AsyncClient(server.address, workspace=workspace) as rw:
        for begin in iterators(rw):
            async for _ in begin():
                await watchers(1)
                break
            await watchers(0)
            with contextlib.suppress(ZeroDivisionError):
                async for _ in begin():
                    raise ZeroDivisionError
            await watchers(0)
        assert not (await rw.wait("open", timeout=0.05)).done
        await watchers(0)

        waits = [rw.wait("open"), rw.result("open"), rw.group("g", wait=None)]
        waits += map(drain, [rw.images("open"), *(begin() for begin in iterators(rw))])
        tasks = list(map(asyncio.create_task, waits))
        await watchers(len(tasks))
        for task in tasks:
            task.cancel()
        await watchers(0)
        assert all(task.cancelled() for task in tasks)
        assert (await rw.get("open")).state == "running"


@pytest.mark.parametrize("seconds", [0, 0.001, 0.1])
async def test_a_cancel_scope_of_anyio_ends_only_its_own_block(server, workspace, seconds):
    async with runwatch.AsyncClient(server.address, workspace=workspace) as rw:
        for wait in (lambda: rw.wait("open"), lambda: rw.group("g", wait=None)):
            with anyio.move_on_after(seconds) as scope:
                await wait()
            assert scope.cancelled_caught
        await asyncio.to_thread(await_watchers, server, 0)


READER = """
import asyncio, sys, runwatch

def note(event, numbers):
    numbers.append(event.operation.progress.current if event.operation.progress else 0)
    if len(numbers) == 1:
        print("stalled", flush=True)
        input()

async def read(rw, numbers):
    async for event in rw.watch(ids="big", until_done=True):
        await asyncio.to_thread(note, event, numbers)

rw, numbers = getattr(runwatch, sys.argv[1])(sys.argv[2], workspace=sys.argv[3]), []
if sys.argv[1] == "Client":
    for event in rw.watch(ids="big", until_done=True):
        note(event, numbers)
else:
    asyncio.run(read(rw, numbers))
print(*numbers)
"""


@pytest.mark.slow
def test_a_stalled_reader_holds_little_and_later_gets_every_event(start_server, workspace):
    server, steps = start_server(), 120
    with (
        runwatch.Client(server.address, workspace=workspace) as rw,
        contextlib.ExitStack() as stack,
    ):
        reporter, readers = rw.reporter(rw.create_run(id="big").id), []
        links = ({"name": str(number), "url": "x" * 2000} for number in range(250))
        reporter.report(*(Update(artifact=link) for link in links))
        size = rw.get("big").proto.ByteSize()
        for kind in ("Client", "AsyncClient"):
            command = [sys.executable, "-c", READER, kind, server.address, workspace]
            readers.append(stack.enter_context(Piped(command, clean_environment())))
        assert [reader.stdout.readline() for reader in readers] == ["stalled\n"] * 2
        before = [psutil.Process(reader.pid).memory_info().rss for reader in readers]
        for step in range(1, steps + 1):
            reporter.progress(step)
        reporter.succeed()
        assert size * steps > 60e6
        for reader, rss in zip(readers, before, strict=True):
            growth = psutil.Process(reader.pid).memory_info().rss - rss
            assert growth < 25e6
            numbers = reader.communicate("\n", timeout=60)[0].split()
            assert list(map(int, numbers)) == [*range(steps + 1), steps]
