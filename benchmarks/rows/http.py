"""The HTTP port beside bare uvicorn."""

import asyncio
import contextlib
import json
import resource
from functools import partial

from benchmarks.measuring import AT_ONCE, rate
from benchmarks.results import RUNWATCH, Result, Target
from benchmarks.systems.http_client import JSON, PROTO, Connection
from benchmarks.systems.ours import Item, progress
from runwatch.v1.status_service_pb2 import GetRequest, GetResponse
from tests.support.servers import free_port

UVICORN = "bare uvicorn"
_GET, _REPORT = b"/runwatch.v1.StatusService/Get", b"/runwatch.v1.WorkerService/Report"


async def get(lab):
    async with _both(lab, lab.effort.scaled(AT_ONCE)) as (connectors, items):
        for codec, read in (("JSON", _read_json), ("binary", _read_binary)):
            samplers = {
                name: rate(read, [(await connect(), item) for item in items])
                for name, connect in connectors.items()
            }
            samples = await lab.effort.interleave(samplers)
            work = f"Get over HTTP in {codec}, {len(items)} at once"
            yield Result(work, "/s", samples, [Target("at least", 0.5, UVICORN)])


async def streams(lab):
    count = lab.effort.scaled(1000)
    # Each stream takes a file, and the usual soft limit is only 1,024.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 3 * count), hard))
    async with _both(lab, 1) as (connectors, (item,)):
        samplers = {}
        for name, connect in connectors.items():
            copy = Item(item.operation, item.claim_token, item.step)
            samplers[name] = rate(await _fan_out(connect, copy, count), [None], count)
        samples = await lab.effort.interleave(samplers)
    work = f"Deliveries to {count:,} event streams over HTTP"
    yield Result(work, "/s", samples, [Target("at least", 0.7, UVICORN)])


@contextlib.asynccontextmanager
async def _both(lab, count):
    """Gives what opens a connection to each server, and the work that both hold."""
    addresses = {RUNWATCH: f"127.0.0.1:{free_port()}", UVICORN: lab.start_module("uvicorn_server")}
    flags = "--http-listen", addresses[RUNWATCH]
    async with contextlib.aclosing(lab.serve("http", flags=flags)) as ours:
        with contextlib.ExitStack() as stack:
            connectors = {
                name: partial(Connection.open, address, ours.token, stack)
                for name, address in addresses.items()
            }
            items, bare = await ours.start_work(count), await connectors[UVICORN]()
            for item in items:
                await bare.post(b"/keep", PROTO, item.operation.SerializeToString())
            yield connectors, items


async def _read_json(pair):
    connection, item = pair
    answer = await connection.post(_GET, JSON, b'{"id":"%s"}' % item.id.encode())
    assert b'"current":"%d"' % item.step in answer, answer


async def _read_binary(pair):
    connection, item = pair
    answer = await connection.post(_GET, PROTO, GetRequest(id=item.id).SerializeToString())
    assert GetResponse.FromString(answer).operation.progress.current == item.step, answer


async def _fan_out(connect, item, count):
    """Opens the streams. Gives a write that ends when the last of them has its event."""
    awaited, missing, delivered = b"", 0, None

    def expect(mark, times):
        nonlocal awaited, missing, delivered
        awaited, missing, delivered = mark, times, asyncio.Future()
        return delivered

    def on_block(block):
        nonlocal missing
        if awaited in block and not (missing := missing - 1):
            delivered.set_result(None)

    # A stream's first id comes once it has caught up.
    opened = expect(b"id: ", count)
    for _ in range(count):
        (await connect()).listen(b"/events?id=" + item.id.encode(), on_block)
    await opened
    writer = await connect()

    async def deliver(_):
        item.step += 1
        arrived = expect(b'"current":"%d"' % item.step, count)
        updates = [progress(str(item.step))]
        report = {"id": item.id, "claimToken": item.claim_token, "updates": updates}
        await writer.post(_REPORT, JSON, json.dumps(report).encode())
        await arrived

    return deliver
