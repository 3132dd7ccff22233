"""A FastAPI service with a worker, under OpenTelemetry. It prints its spans as JSON."""

import asyncio
import contextlib
import json
import subprocess
import sys
import time

import httpx
from fastapi import FastAPI
from opentelemetry import baggage, context, trace
from opentelemetry.instrumentation.fastapi import FastAPIInstrumentor
from opentelemetry.instrumentation.grpc import GrpcAioInstrumentorClient, GrpcInstrumentorClient
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import runwatch
from tests.workers.flavours import done, serving, within

provider, exporter = TracerProvider(), InMemorySpanExporter()
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)
GrpcInstrumentorClient().instrument()
GrpcAioInstrumentorClient().instrument()
span = trace.get_tracer("service").start_as_current_span

rw = getattr(runwatch, sys.argv[1])()
app = FastAPI()
FastAPIInstrumentor.instrument_app(app)


def work(run):
    assert not baggage.get_all()
    if run.input == "retry" and run.attempt == 1:
        subprocess.run(["false", "--password=hunter2"], check=True)
    with span("step"):
        run.log("working")
        run.progress(1, 2)
        # Long enough for a watch of the claim and a report of progress.
        time.sleep(0.4 if run.input == "retry" else 0)


@app.post("/single")
async def single():
    context.attach(baggage.set_baggage("user", "ana"))
    policy = runwatch.Policy(max_attempts=2, retry_delay=0.01)
    id = (await done(rw.create_run("work", id="single", input="retry", policy=policy))).id
    await done(rw.wait(id, timeout=0.05))
    assert (await done(rw.wait(id))).state == "succeeded"


@app.post("/batch")
async def batch():
    for id in await done(rw.create_batch([runwatch.Spec.run("work")] * 2)):
        await done(rw.result(id))
    await done(rw.result((await done(rw.rerun(id))).id))
    events = rw.watch(ids=id)
    await anext(events) if hasattr(events, "aclose") else next(events)
    with span("between events"):
        await done(events.aclose() if hasattr(events, "aclose") else events.close())


@app.post("/track")
async def tracked():
    async with within(rw.track("block")) as run:
        await done(run.add_spend(1))
    rw.track("function")(lambda: None)()


@app.post("/by-hand")
async def by_hand():
    await done(rw.create_run("by hand"))


async def main():
    options = {"concurrency": 2, "retry_on": subprocess.SubprocessError}
    async with contextlib.AsyncExitStack() as stack:
        with span("start-up"):
            await stack.enter_async_context(serving(rw, work, "work", **options))
            # The worker starts before a blocking call holds up the event loop.
            await asyncio.sleep(0)
        web = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://service")
        for path in ("/single", "/batch", "/track", "/by-hand"):
            (await web.post(path)).raise_for_status()
            context.attach(context.Context())
    async with within(await done(rw.claim(names="by hand"))):
        pass
    async with within(rw.track("alone", kind="job")):
        pass
    await done(rw.close())


asyncio.run(main())
print(json.dumps([json.loads(one.to_json()) for one in exporter.get_finished_spans()]))
