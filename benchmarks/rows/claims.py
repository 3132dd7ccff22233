"""Claims behind work that they cannot take, and what they do to everyone else."""

import asyncio
import functools
import statistics
import time
from typing import NamedTuple

from benchmarks import quiet
from benchmarks.datasets import backlog, overdue
from benchmarks.measuring import repeating, timed
from benchmarks.results import RUNWATCH, Result, Target
from benchmarks.systems.ours import LEASE, unique
from runwatch.v1 import status_service_pb2 as status
from runwatch.v1 import worker_service_pb2 as worker

_CLAIMERS, _POLLERS = 50, 30
_MOST_IN_A_SAMPLE = 100
NONE, _CALL = "with none", "the whole call"


class Search(NamedTuple):
    """A way to claim, and the spec of work that it takes."""

    filter: dict
    spec: dict
    workspace: str = ""

    def request(self, **fields):
        return worker.ClaimRequest(
            filter=self.filter,
            lease=LEASE,
            request_id=unique("claim"),
            scope={"workspace": self.workspace},
            **fields,
        )


_RARE = {"tags": {"pool": "tpu"}}
_SEARCHES = {
    "by name, behind {} delayed of that name": Search(
        {"names": [backlog.DELAYED]}, {"name": backlog.DELAYED}
    ),
    "by tag, behind {} others": Search(_RARE, _RARE),
    "by name and tag, behind {} of that name": Search(
        {"names": [backlog.READY]} | _RARE, {"name": backlog.READY} | _RARE
    ),
    "by 33 names, behind {} others": Search(
        {"names": [f"step-{number}" for number in range(33)]}, {"name": "step-32"}
    ),
    "across scopes, behind {} others": Search({"names": ["step-0"]}, {"name": "step-0"}, "*"),
}


async def behind_backlog(lab, kind):
    (count,) = lab.counts(backlog)
    async with (
        lab.serving("backlog", kind, backlog, count) as ours,
        lab.serving("no-backlog", kind) as bare,
    ):
        for words, search in _SEARCHES.items():
            work = f"{kind}: the writer's time for a Claim {words.format(f'{count:,}')}"
            writer, calls = await claim_costs(lab, search, ours, bare)
            samples = writer | {_CALL: calls[RUNWATCH]}
            yield Result(work, " ms", samples, [Target("at most", 2, NONE)])

        async def find_nothing(search):
            assert not (await ours.waits.Claim(search.request())).claim_token

        searches = [*_SEARCHES.values()] * lab.effort.scaled(_CLAIMERS // len(_SEARCHES), least=1)
        async with repeating(find_nothing, searches):
            lengths = await quiet.disturbance(ours, asyncio.sleep(lab.effort.total_seconds))
    yield await quiet.judge(lab, kind, f"{len(searches)} such claims at once", lengths)


async def dead_worker(lab, kind):
    (count,), lease = lab.counts(backlog), 1 if lab.effort.quick else 30
    pollers = lab.effort.scaled(_POLLERS)
    async with lab.serving("dead-worker", kind, backlog, count) as ours:

        async def poll(number):
            # Workers that wait for the same thing share one search, so each has its own tag.
            search = Search({"tags": {"pool": f"pool-{number}"}}, {})
            assert not (await ours.waits.Claim(search.request(wait_seconds=1))).claim_token

        async def lateness():
            request = worker.CreateRequest(lease={"duration": {"seconds": lease}})
            held = (await ours.calls.Create(request)).operation
            ended = await ours.calls.Get(status.GetRequest(id=held.id, wait_seconds=120))
            assert ended.operation.failure.code == "worker_lost", ended
            return (time.time_ns() - held.holder.expires_at.ToNanoseconds()) / 1e6

        async with repeating(poll, range(pollers)):
            late = asyncio.create_task(lateness())
            lengths = await quiet.disturbance(ours, late)
    load = f"{pollers} workers polling by tag over {count:,} others"
    work = f"{kind}, under {load}: from the end of a dead worker's {lease} s lease to its failure"
    yield Result(work, " ms", {RUNWATCH: [late.result()]}, [Target("at most", 1000)])
    yield await quiet.judge(lab, kind, load, lengths)


async def after_outage(lab, kind):
    (count,) = lab.counts(overdue)
    async with lab.serving("outage", kind, overdue, count) as ours:
        request = Search({"names": [overdue.NAME]}, {}).request()
        claiming = timed(functools.partial(ours.waits.Claim, request))
        request = status.GetGroupRequest(group_id=overdue.GROUP, wait_seconds=120)
        both = asyncio.gather(claiming, timed(functools.partial(ours.waits.GetGroup, request)))
        lengths = await quiet.disturbance(ours, both)
    (claim_seconds, claim), (group_seconds, answer) = both.result()
    assert not claim.claim_token
    assert answer.group.counts["timed_out"] == count, answer
    load = f"a Claim after {count:,} timed out in an outage"
    samples = {RUNWATCH: [claim_seconds], "until all have ended": [group_seconds]}
    yield Result(f"{kind}: {load}", " s", samples)
    yield await quiet.judge(lab, kind, load, lengths)


async def claim_costs(lab, search, ours, bare):
    """Two sets of samples of a claim on both servers: the writer's time, and the caller's."""
    servers = {RUNWATCH: ours, NONE: bare}
    samples = await lab.effort.interleave(
        {name: await _claims(lab, server, search) for name, server in servers.items()}
    )
    return ({name: [pair[part] for pair in samples[name]] for name in samples} for part in (0, 1))


async def _claims(lab, ours, search):
    """A sampler of both times. The writer's leaves out the commits that an idle server makes."""

    async def writing(during):
        before, started = await ours.metric("runwatch_commit_seconds_sum"), time.perf_counter()
        answer = await during
        spent = await ours.metric("runwatch_commit_seconds_sum") - before
        return spent, time.perf_counter() - started, answer

    async def claim(most, until):
        lengths = []
        while not lengths or (len(lengths) < most and time.perf_counter() < until):
            seconds, answer = await timed(functools.partial(ours.calls.Claim, search.request()))
            assert answer.claim_token
            lengths.append(seconds)
        return lengths

    if (key := (_claims, ours)) not in lab.running:
        spent, elapsed, _ = await writing(asyncio.sleep(lab.effort.total_seconds / 3))
        lab.running[key] = spent / elapsed
    idle_share = lab.running[key]

    async def sample(seconds):
        group_id, most = unique("claimed"), lab.effort.scaled(_MOST_IN_A_SAMPLE)
        spec = search.spec | {"group_id": group_id, "policy": {"cancel_grace": {}}}
        await ours.calls.BatchCreate(worker.BatchCreateRequest(specs=[spec] * most))
        spent, elapsed, lengths = await writing(claim(most, time.perf_counter() + seconds))
        # What is left would be a backlog in the next sample.
        await ours.calls.CancelGroup(status.CancelGroupRequest(group_id=group_id))
        await ours.calls.GetGroup(status.GetGroupRequest(group_id=group_id, wait_seconds=120))
        writer = (spent - idle_share * elapsed) / len(lengths)
        return writer * 1000, statistics.median(lengths) * 1000

    return sample
