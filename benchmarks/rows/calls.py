"""How many calls and reports go through in a second."""

import asyncio

from benchmarks.measuring import AT_ONCE, rate
from benchmarks.results import A2A, ETCD, FLOOR, RUNWATCH, Result, Target
from benchmarks.systems.ours import PROGRESS_MESSAGE
from runwatch.v1.worker_service_pb2 import BatchReportRequest

BATCH, BATCHES_AT_ONCE = 100, 8
_TASKS = 256
_ETCD_BATCHED = "etcd in transactions"


async def get(lab):
    ours, peers = lab.sqlite(), lab.peers(ETCD, A2A)
    items = await ours.start_work(lab.effort.scaled(AT_ONCE))
    samplers = {RUNWATCH: rate(ours.read, items)}
    for peer in peers:
        samplers[peer.name] = rate(peer.read, await peer.mirror(items))
    samples = await lab.effort.interleave(samplers)
    targets = [Target("at least", 0.7, FLOOR)]
    yield Result(f"Get, {len(items)} at once", "/s", samples, targets, "Reads a second")


async def report(lab):
    count, samples = await _reports(lab, lab.sqlite(), lab.peers(ETCD, A2A))
    targets = [Target("at least", 0.5, FLOOR), Target("at least", 10, A2A)]
    yield Result(f"Report on SQLite, {count} at once", "/s", samples, targets, "Writes a second")


async def report_postgres(lab):
    count, samples = await _reports(lab, lab.postgres(), lab.peers())
    targets = [Target("at least", 0.35, FLOOR)]
    yield Result(f"Report on PostgreSQL, {count} at once", "/s", samples, targets)


async def batch_report(lab):
    ours, floor = lab.sqlite(), lab.floor()
    batches = [
        await ours.start_work(BATCH) for _ in range(1 if lab.effort.quick else BATCHES_AT_ONCE)
    ]
    items = [item for batch in batches for item in batch]
    samples = await lab.effort.interleave(
        {
            RUNWATCH: read_back(rate(batch_writer(ours), batches, BATCH), ours, items),
            FLOOR: writes(floor, await floor.mirror(items[:AT_ONCE])),
        }
    )
    work = f"Reports through BatchReport, {len(batches)} calls of {BATCH} at once"
    yield Result(work, "/s", samples, [Target("at least", 3.5, FLOOR)])


async def client(lab):
    ours = lab.sqlite()
    items = await ours.start_work(lab.effort.scaled(_TASKS), lease=None)
    async with ours.client() as shared:
        reporters = {item.id: shared.reporter(item.id) for item in items}
        revisions = dict.fromkeys(reporters, 0)

        async def write(item):
            item.step += 1
            answer = await reporters[item.id].progress(item.step, message=PROGRESS_MESSAGE)
            assert answer.revision > revisions[item.id], answer
            revisions[item.id] = answer.revision

        samplers = {RUNWATCH: read_back(rate(write, items), ours, items)}
        for peer in lab.peers(ETCD):
            copies = await peer.mirror(items)
            samplers[peer.name] = writes(peer, copies)
            if peer.name == ETCD:
                samplers[_ETCD_BATCHED] = _transactions(peer, copies)
        samples = await lab.effort.interleave(samplers)
    work = f"{len(items)} tasks reporting through one AsyncClient"
    headline = f"Writes a second, from {len(items)} tasks on one client"
    yield Result(work, "/s", samples, [Target("at least", 1.5, ETCD)], headline)


async def client_get(lab):
    ours = lab.sqlite()
    items = await ours.start_work(lab.effort.scaled(_TASKS))
    async with ours.client() as shared:

        async def read(item):
            assert (await shared.get(item.id)).progress.current == item.step

        samplers = {RUNWATCH: rate(read, items)}
        for peer in lab.peers(ETCD):
            samplers[peer.name] = rate(peer.read, await peer.mirror(items))
        samples = await lab.effort.interleave(samplers)
    work = f"{len(items)} tasks calling get through one AsyncClient"
    yield Result(work, "/s", samples, [Target("at least", 2, ETCD)])


def writes(system, items):
    return read_back(rate(system.write, items), system, items)


def read_back(sampler, system, items):
    """The sampler, which afterwards checks that each item's last write was stored."""

    async def sample(seconds):
        figure = await sampler(seconds)
        await asyncio.gather(*map(system.read, items))
        return figure

    return sample


def batch_writer(ours):
    async def write(items):
        request = BatchReportRequest(reports=[item.next_report() for item in items])
        outcomes = (await ours.calls.BatchReport(request)).outcomes
        # A refusal has no revision, and a report without an effect keeps an older one.
        first = outcomes[0].revision
        assert [outcome.revision for outcome in outcomes] == list(range(first, first + len(items)))
        assert not any(outcome.code for outcome in outcomes), outcomes

    return write


def _transactions(etcd, items):
    """As many puts in flight as there are items, joined by hand into the largest transactions."""
    size = min(etcd.BATCH, len(items))
    batches = [items[start : start + size] for start in range(0, len(items), size)]
    return read_back(rate(etcd.write_batch, batches, size), etcd, items)


async def _reports(lab, ours, peers):
    items = await ours.start_work(lab.effort.scaled(AT_ONCE))
    samplers = {RUNWATCH: writes(ours, items)}
    for peer in peers:
        samplers[peer.name] = writes(peer, await peer.mirror(items))
    return len(items), await lab.effort.interleave(samplers)
