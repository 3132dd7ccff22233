"""Whether a tree's size slows reads and cancels, and whether its depth slows reports."""

import asyncio
import functools
import time
from decimal import Decimal

from benchmarks import quiet
from benchmarks.datasets import trees
from benchmarks.measuring import length_ms
from benchmarks.results import RUNWATCH, Result, Target
from benchmarks.rows.claims import Search
from benchmarks.systems.ours import LEASE, TAGS, Item, unique
from runwatch.v1 import status_service_pb2 as status
from runwatch.v1 import worker_service_pb2 as worker

_DEPTH = 16
_PRICE = "0.000125"
_WITH_FEW, _AT_THE_TOP = f"with {trees.FEW}", "at the top"


async def large(lab, kind):
    (count,) = lab.counts(trees)
    async with lab.serving("large-tree", kind, trees, count) as ours:

        def gets(root, descendants):
            async def get():
                answer = await ours.calls.Get(status.GetRequest(id=root))
                assert answer.operation.tree.total == 1 + descendants, answer

            return length_ms(get)

        samples = await lab.effort.interleave(
            {RUNWATCH: gets(trees.LARGE, count), _WITH_FEW: gets(trees.SMALL, trees.FEW)}
        )
        work = f"{kind}: a Get of a root with {count:,} descendants, p50"
        yield Result(work, " ms", samples, [Target("at most", 2, _WITH_FEW)])

        # Otherwise a claim would rightly take the small tree's work.
        await ours.calls.Cancel(status.CancelRequest(id=trees.SMALL))
        cancelling = asyncio.create_task(_cancel(ours, count))
        lengths = await quiet.disturbance(ours, cancelling)
    load = f"a cancel of {count:,} descendants"
    yield Result(f"{kind}: {load}, until all have ended", " ms", cancelling.result())
    yield await quiet.judge(lab, kind, load, lengths)


async def deep(lab, kind):
    ours = lab.on(kind)
    chain = [await _start(ours, policy={"budget_usd": "1000000"})]
    while len(chain) < _DEPTH:
        chain.append(await _start(ours, parent_id=chain[-1].id))
    items = {RUNWATCH: chain[-1], _AT_THE_TOP: chain[0], "in no tree": await _start(ours)}
    paid = 0

    async def spend(item):
        nonlocal paid
        await ours.calls.Report(
            worker.ReportRequest(
                id=item.id,
                claim_token=item.claim_token,
                updates=[{"spend": {"add_usd": _PRICE}}],
                request_id=unique("spend"),
            )
        )
        paid += Decimal(_PRICE) * (item in chain)

    for word, report in (("progress", ours.write), ("spend", spend)):
        samples = await lab.effort.interleave(
            {name: length_ms(functools.partial(report, item)) for name, item in items.items()}
        )
        work = f"{kind}: a Report of {word} at depth {_DEPTH}, under a budget, p50"
        yield Result(work, " ms", samples, [Target("at most", 2, _AT_THE_TOP)])
    root = (await ours.calls.Get(status.GetRequest(id=chain[0].id))).operation
    assert Decimal(root.tree.cost_usd) == paid, root


async def _start(ours, **spec):
    request = worker.CreateRequest(spec={"name": "agent", "tags": TAGS} | spec, lease=LEASE)
    created = await ours.calls.Create(request)
    return Item(created.operation, created.claim_token)


async def _cancel(ours, count):
    """Cancels the large tree, while a worker asks for other work that is queued behind it."""
    other = await ours.calls.Create(worker.CreateRequest(spec={"name": trees.LEAF}))
    started = time.perf_counter()

    async def answered(call):
        return await call, [(time.perf_counter() - started) * 1000]

    _, cancel_ms = await answered(ours.calls.Cancel(status.CancelRequest(id=trees.LARGE)))
    wait = status.GetRequest(id=trees.LARGE, wait_seconds=120, wait_for_tree=True)
    (claim, claim_ms), (root, all_ms) = await asyncio.gather(
        answered(ours.waits.Claim(Search({"names": [trees.LEAF]}, {}).request(wait_seconds=120))),
        answered(ours.waits.Get(wait)),
    )
    assert claim.operation.id == other.operation.id, claim
    assert root.operation.tree.counts == {"cancelled": 1 + count}, root
    return {
        RUNWATCH: all_ms,
        "until Cancel answers": cancel_ms,
        "until a Claim has other work that was queued behind them": claim_ms,
    }
