"""How often a write crosses the network to PostgreSQL, and what a distant database costs."""

import contextlib
import functools

from benchmarks.datasets import nothing
from benchmarks.measuring import AT_ONCE
from benchmarks.results import POSTGRES, RUNWATCH, Result, Target
from benchmarks.rows.calls import writes
from benchmarks.systems.ours import LEASE, TAGS, progress, unique
from benchmarks.systems.postgres_proxy import PostgresProxy
from runwatch.v1 import worker_service_pb2 as worker
from runwatch.v1.credit_service_pb2 import GrantRequest

_COUNTING_DELAY = 0.03
_DELAYS_MS = (1, 5)
_SCOPES = 10
_NO_DELAY = "with no delay"


async def round_trips(lab):
    port = lab.databases.cluster.port
    with contextlib.closing(PostgresProxy(port, 0)) as proxy:
        async with _behind(lab, f"127.0.0.1:{proxy.port}", "round-trips") as ours:
            for what, prepare in _WRITES.items():
                counts = []
                for _ in range(lab.effort.samples):
                    write = await prepare(ours.calls)
                    proxy.delay, first = _COUNTING_DELAY, len(proxy.round_trips)
                    await write()
                    counts.append(max(proxy.round_trips[first:]))
                    proxy.delay = 0
                work = f"{POSTGRES}: round trips for {what}, from the lock to the commit"
                # A try that meets one of the timers' commits can only count more.
                yield Result(work, "", {RUNWATCH: [min(counts)]}, [Target("at most", 3)])


async def delayed(lab):
    count, samplers = lab.effort.scaled(AT_ONCE), {}
    delays = _DELAYS_MS[:1] if lab.effort.quick else _DELAYS_MS
    async with contextlib.AsyncExitStack() as stack:
        for delay in (0, *delays):
            # In a process of its own, where it need not wait for the load to let go of the GIL.
            proxy = lab.start_module("postgres_proxy", lab.databases.cluster.port, delay / 1000)
            ours = await stack.enter_async_context(_behind(lab, proxy, f"delay-{delay}"))
            samplers[delay] = writes(ours, await ours.start_work(count))
        samples = await lab.effort.with_fewer_samples().interleave(samplers)
    for delay in delays:
        work = f"{POSTGRES}, with {delay} ms more in each round trip: Report, {count} at once"
        yield Result(work, "/s", {RUNWATCH: samples[delay], _NO_DELAY: samples[0]})


@contextlib.asynccontextmanager
async def _behind(lab, proxy, name):
    async with lab.databases.copy(POSTGRES, nothing, 0) as url:
        url = url.replace(f"127.0.0.1:{lab.databases.cluster.port}", proxy)
        async with contextlib.aclosing(lab.serve(name, url)) as ours:
            yield ours


def _spec(name):
    return {"name": name, "group_id": unique("sweep"), "tags": TAGS, "input": {"bool_value": True}}


async def _create(calls):
    request = worker.CreateRequest(spec=_spec("train"), request_id=unique("create"))
    return functools.partial(calls.Create, request)


async def _claim(calls):
    await calls.Create(worker.CreateRequest(spec=_spec("render")))
    request = worker.ClaimRequest(
        filter={"names": ["render"]}, lease=LEASE, request_id=unique("claim")
    )

    async def claim():
        assert (await calls.Claim(request)).claim_token

    return claim


async def _report(update, calls):
    created = await calls.Create(worker.CreateRequest(spec=_spec("train"), lease=LEASE))
    request = worker.ReportRequest(
        id=created.operation.id,
        claim_token=created.claim_token,
        updates=[update],
        request_id=unique("report"),
    )
    return functools.partial(calls.Report, request)


async def _refunds(calls):
    """Each scope's task was charged and fails, which changes that scope's balance and totals."""
    request = worker.BatchReportRequest()
    for number in range(_SCOPES):
        scope = {"workspace": f"team-{number}"}
        await calls.Grant(GrantRequest(points="1", request_id=unique("payment"), scope=scope))
        spec = _spec("flux") | {"generation": {"points_per_image": "1"}}
        created = await calls.Create(worker.CreateRequest(spec=spec, scope=scope))
        request.reports.add(id=created.operation.id, updates=[{"fail": {"code": "x"}}], scope=scope)

    async def report():
        answer = await calls.BatchReport(request)
        assert not any(outcome.code for outcome in answer.outcomes), answer

    return report


# Each prepares a write, and gives the call that makes it.
_WRITES = {
    "a Create": _create,
    "a Claim": _claim,
    "a Report of progress": functools.partial(_report, progress(1)),
    "a Report of success": functools.partial(_report, {"succeed": {}}),
    f"a BatchReport that refunds tasks in {_SCOPES} scopes": _refunds,
}
