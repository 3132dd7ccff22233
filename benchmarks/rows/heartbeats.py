"""Heartbeats for large operations, sent without a pause, and on PostgreSQL to two replicas."""

import asyncio
import contextlib
import functools
import secrets

from benchmarks import quiet
from benchmarks.datasets import nothing
from benchmarks.measuring import median_ms, repeating, timed
from benchmarks.results import POSTGRES, RUNWATCH, Result, Target
from benchmarks.systems.ours import LEASE
from runwatch.v1 import worker_service_pb2 as worker

_LOADS = ((1000, 64), (66, 950))
_ARTIFACT_KIB = 4
_SMALL = "with small ones"


async def heartbeats(lab, kind):
    for count, kibibytes in _LOADS[:1] if lab.effort.quick else _LOADS:
        for result in await _measure(lab, kind, lab.effort.scaled(count), kibibytes):
            yield result


async def _measure(lab, kind, count, kibibytes):
    async with lab.databases.copy(kind, nothing, 0) as db, contextlib.AsyncExitStack() as stack:
        # A server of its own, since the memory that it frees would hide what heartbeats take.
        async with contextlib.aclosing(lab.serve("claiming", db)) as first:
            large, small = [await _claim(first, count, size) for size in (kibibytes, 0)]
        servers = [
            await stack.enter_async_context(
                contextlib.aclosing(lab.serve(f"heartbeats-{kind}-{number}", db, first.token))
            )
            for number in range(2 if kind == POSTGRES else 1)
        ]
        memory = [server.memory() for server in servers]
        async with repeating(functools.partial(_beat, large), servers):
            lengths = await quiet.disturbance(servers[0], asyncio.sleep(lab.effort.total_seconds))
        growth = max(one.memory() - before for one, before in zip(servers, memory, strict=True))
        samples = await lab.effort.with_fewer_samples().interleave(
            {
                name: median_ms(functools.partial(_beat, request, servers[0]))
                for name, request in ((RUNWATCH, large), (_SMALL, small))
            }
        )
    what = f"{count:,} claims of {kibibytes} KiB"
    load = f"heartbeats for {what}"
    results = [
        Result(f"{kind}: a Heartbeat for {what}", " ms", samples, [Target("at most", 2, _SMALL)]),
        Result(
            f"{kind}, under {load}: growth of a server's memory",
            " MB",
            {RUNWATCH: [growth / 1e6]},
            [Target("at most", 50)],
        ),
    ]
    if kind == POSTGRES:
        frozen = sum(server.log.count("froze") for server in servers)
        work = f"{kind}, under {load}: times that a replica took the other for frozen"
        results.append(Result(work, "", {RUNWATCH: [frozen]}, [Target("at most", 0)]))
    return [*results, await quiet.judge(lab, kind, load, lengths)]


async def _claim(ours, count, kibibytes):
    """Claims work of about that size, and gives the heartbeat for all of it."""
    updates = [
        # Random text, which PostgreSQL cannot compress.
        {"artifact": {"name": f"part-{number}", "url": secrets.token_urlsafe(3060)}}
        for number in range(kibibytes // _ARTIFACT_KIB)
    ]

    async def claim():
        created = await ours.calls.Create(worker.CreateRequest(spec={"job": {}}, lease=LEASE))
        report = {"id": created.operation.id, "claim_token": created.claim_token}
        answer = await ours.calls.Report(
            worker.ReportRequest(updates=[{"start": {}}, *updates], **report)
        )
        assert answer.operation.ByteSize() > 0.99 * kibibytes * 1024
        return created.claim_token

    tokens = []
    while left := count - len(tokens):
        tokens += await asyncio.gather(*(claim() for _ in range(min(left, 16))))
    return worker.HeartbeatRequest(claim_tokens=tokens)


async def _beat(request, ours):
    seconds, answer = await timed(functools.partial(ours.calls.Heartbeat, request))
    assert not answer.lost_tokens, f"{len(answer.lost_tokens)} claims were lost"
    return seconds
