"""What max_parallel and locks cost the work that they hold back, and the work that they do not."""

import asyncio
import contextlib
import functools
import time

from benchmarks.datasets import blocked, customers, groups
from benchmarks.measuring import AT_ONCE, median_ms, rate
from benchmarks.results import RELEASE, RUNWATCH, Result, Target
from benchmarks.rows.claims import NONE, Search, claim_costs
from benchmarks.rows.watching import WAKE, wake_time
from benchmarks.systems.ours import LEASE, TAGS, progress, unique
from runwatch.v1 import worker_service_pb2 as worker

_CLAIMS = {
    blocked: {
        "behind {} jobs in a full group": blocked.IN_FULL_GROUP,
        "behind {} jobs that wait for one lock": blocked.LOCKED,
    },
    groups: {
        "behind {} full groups": groups.FULL,
        "from among {} groups with a free slot": groups.FREE,
    },
}
# By then a claimer that found nothing is asleep.
_PAUSE = 0.05


async def claims(lab, kind):
    async with lab.serving("unlimited", kind) as bare:
        for dataset, cases in _CLAIMS.items():
            (count,) = lab.counts(dataset)
            async with lab.serving("limited", kind, dataset, count) as ours:
                for words, name in cases.items():
                    search = Search({"names": [name]}, {"name": name, "job": {}})
                    _, calls = await claim_costs(lab, search, ours, bare)
                    work = f"{kind}: a Claim {words.format(f'{count:,}')}, p50"
                    yield Result(work, " ms", calls, [Target("at most", 2, NONE)])


async def accounts(lab, kind):
    """The work that each sample adds has no account, so "with none" has no accounts at all."""
    (count,) = lab.counts(customers)
    cases = {
        f"among {count // 10:,} accounts with queued work": customers.SHARED,
        f"behind {count:,} jobs of an account at its limit": customers.CAPPED,
    }
    async with (
        lab.serving("no-accounts", kind) as bare,
        lab.serving("accounts", kind, customers, count) as ours,
    ):
        for words, name in cases.items():
            search = Search({"names": [name]}, {"name": name, "job": {}})
            _, calls = await claim_costs(lab, search, ours, bare)
            yield Result(
                f"{kind}: a Claim {words}, p50", " ms", calls, [Target("at most", 2, NONE)]
            )


async def freed_slot(lab, kind):
    async with lab.two_ends(kind) as (writer, waiter), contextlib.AsyncExitStack() as streams:
        (item,) = await writer.start_work(1)
        samples = await lab.effort.interleave(
            {
                RUNWATCH: await _hand_over(writer, waiter),
                WAKE: await wake_time(writer, waiter, item, streams),
            }
        )
    where = "" if waiter is writer else " on another replica"
    work = f"{kind}: from freeing a slot to a waiting claimer{where}, p50"
    yield Result(work, " ms", samples, [Target("at most", 2, WAKE)])


async def unlimited(lab, kind):
    count = lab.effort.scaled(AT_ONCE)
    async with contextlib.AsyncExitStack() as stack:
        # Like the release's server, it has no token.
        serving = lab.serving("no-limits", kind, token="")
        servers = {RUNWATCH: await stack.enter_async_context(serving)}
        if RELEASE not in lab.missing:
            servers[RELEASE] = await stack.enter_async_context(
                contextlib.aclosing(lab.serve_release(RELEASE, kind))
            )
        samples = await lab.effort.interleave(
            {
                name: rate(functools.partial(_whole_job, server.calls), range(count))
                for name, server in servers.items()
            }
        )
    work = f"{kind}: jobs with no limits, created, claimed, reported and ended, {count} at once"
    yield Result(work, "/s", samples, [Target("at least", 1, RELEASE)])


async def _hand_over(writer, waiter):
    name = unique("sweep")
    spec, search = {"name": name, "group_id": name}, Search({"names": [name]}, {})
    await writer.calls.SetGroup(worker.SetGroupRequest(group_id=name, limits={"max_parallel": 1}))
    holder = await writer.calls.Create(worker.CreateRequest(spec=spec, lease=LEASE))

    async def claim():
        return await waiter.waits.Claim(search.request(wait_seconds=60)), time.perf_counter()

    async def once():
        nonlocal holder
        queued = await writer.calls.Create(worker.CreateRequest(spec=spec))
        claiming = asyncio.create_task(claim())
        await asyncio.sleep(_PAUSE)
        assert not claiming.done()
        freed_at = time.perf_counter()
        await _report(writer.calls, holder, {"succeed": {}})
        holder, claimed_at = await claiming
        assert holder.operation.id == queued.operation.id
        return claimed_at - freed_at

    return median_ms(once)


async def _whole_job(calls, _):
    spec = {"name": "train", "group_id": "sweep-7", "tags": TAGS, "job": {}}
    await calls.Create(worker.CreateRequest(spec=spec, request_id=unique("create")))
    claim = await calls.Claim(Search({"names": ["train"]}, {}).request())
    await _report(calls, claim, progress(1))
    assert (await _report(calls, claim, {"exit": {"exit_code": 0}})).operation.done


async def _report(calls, claim, update):
    return await calls.Report(
        worker.ReportRequest(id=claim.operation.id, claim_token=claim.claim_token, updates=[update])
    )
