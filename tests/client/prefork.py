"""A prefork server: clients made at import, perhaps used, and then inherited by two workers.

Usage: prefork.py WHAT_THE_PARENT_DOES
"""

import asyncio
import contextlib
import os
import signal
import sys
import threading

import runwatch

rw, aio = runwatch.Client(), runwatch.AsyncClient()


def serve():
    run = rw.create_run()
    rw.reporter(run.id).succeed(os.getpid())
    assert rw.result(run.id) == os.getpid()
    with contextlib.suppress(runwatch.NotFound):
        rw.get("missing")


async def serve_async():
    run = await aio.create_run()
    assert not (await aio.wait(run.id, timeout=0)).done
    await aio.reporter(run.id).succeed(os.getpid())
    assert await aio.result(run.id) == os.getpid()
    with contextlib.suppress(runwatch.NotFound):
        await aio.get("missing")
    with contextlib.suppress(runwatch.NotFound):
        await aio.wait("missing")


def fork_workers():
    children = []
    for _ in range(2):
        if not (child := os.fork()):
            signal.alarm(40)
            serve()
            try:
                asyncio.run(serve_async())
                os.write(1, b"both work\n")
            except runwatch.Error as error:
                os.write(1, f"{error}\n".encode())
            sys.exit()
        children.append(child)
    assert [os.waitpid(child, 0)[1] for child in children] == [0, 0]


match sys.argv[1]:
    case "nothing":
        fork_workers()
    case "used":
        serve()
        asyncio.run(serve_async())
        fork_workers()
    case "waiting":
        run, synced, seen = rw.create_run(), threading.Event(), []
        events = rw.watch(ids=run.id, until_done=True, on_synced=synced.set)
        waiter = threading.Thread(target=seen.extend, args=(events,))
        waiter.start()
        synced.wait()
        fork_workers()
        rw.cancel(run.id)
        waiter.join()
        assert [event.operation.state for event in seen] == ["queued", "cancelled"]
    case "loop-open":
        loop = asyncio.new_event_loop()
        loop.run_until_complete(serve_async())
        fork_workers()
        loop.run_until_complete(serve_async())
serve()
asyncio.run(serve_async())
