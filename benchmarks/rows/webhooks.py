"""How fast a webhook is delivered to, beside the same HTTP client with nothing else to do."""

import asyncio
import contextlib
import time

import httpx

from benchmarks.results import RUNWATCH, Result, Target
from benchmarks.systems.http_client import JSON, Connection
from benchmarks.systems.ours import TAGS, unique
from runwatch import Spec
from runwatch_server.admin import create_token
from runwatch_server.features.webhooks.addresses import AddressPolicy
from runwatch_server.features.webhooks.connections import Connections
from runwatch_server.features.webhooks.senders import WINDOW

_ALONE = "its HTTP client alone"
_LOOPBACK = "127.0.0.1/32"


async def deliveries(lab, kind):
    count, address = lab.effort.scaled(500), lab.start_module("uvicorn_server")
    url, body = f"http://{address}/hook", b""
    parsed = httpx.URL(url)
    async with contextlib.AsyncExitStack() as stack:
        serving = lab.serving("webhooks", kind, flags=("--webhook-allow", _LOOPBACK))
        ours = await stack.enter_async_context(serving)
        ours.token = create_token(ours.db, "admin", ["*"], [], ["*", "admin"])
        rw = await stack.enter_async_context(ours.client())
        await rw.create_webhook(url)
        connections = Connections(AddressPolicy([_LOOPBACK]), 60)
        stack.push_async_callback(connections.aclose)
        receiver = await Connection.open(address, "", stack)

        async def delivered(_):
            """Counts from the call that ends the work until the receiver has every event."""
            nonlocal body
            group = unique("sweep")
            await rw.create_batch([Spec.run("train", group=group, tags=TAGS)] * count)
            started = time.perf_counter()
            await rw.cancel_group(group)
            body = await receiver.post(b"/count", JSON, b"%d" % count)
            return count / (time.perf_counter() - started)

        async def post(numbers):
            for number in numbers:
                headers = {"content-type": "application/json", "webhook-id": str(number)}
                async with connections.post(parsed, headers, body) as response:
                    await response.aread()
                assert httpx.codes.is_success(response.status)

        async def alone(_):
            started, numbers = time.perf_counter(), iter(range(count))
            await asyncio.gather(*(post(numbers) for _ in range(WINDOW)))
            await receiver.post(b"/count", JSON, b"%d" % count)
            return count / (time.perf_counter() - started)

        samples = await lab.effort.interleave({RUNWATCH: delivered, _ALONE: alone})
    work = f"Webhook deliveries on {kind}, {count} at a time to one endpoint"
    yield Result(work, "/s", samples, [Target("at least", 0.5, _ALONE)])
