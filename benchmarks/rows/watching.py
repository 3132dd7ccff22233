"""How soon, and how fast, events reach watchers."""

import asyncio
import contextlib
import time

from benchmarks.measuring import median_ms, rate
from benchmarks.results import (
    ETCD,
    FIRST_DELTAS,
    FLOOR,
    POSTGRES,
    RELEASE,
    RUNWATCH,
    SQLITE,
    Result,
    Target,
)
from benchmarks.rows.calls import batch_writer
from benchmarks.systems.ours import unique
from runwatch.v1.status_service_pb2 import WatchRequest

WAKE = "a Report's wake"
_BACKLOG = 50_000


async def wake(lab):
    samples = await _wakes(lab, lab.sqlite(), lab.sqlite(), lab.peers(ETCD))
    work, headline = "From a write to its watcher, p50", "Milliseconds from a write to its watcher"
    yield Result(work, " ms", samples, [Target("at most", 3, FLOOR)], headline)


async def wake_replicas(lab):
    async with lab.two_ends(POSTGRES) as (writer, replica):
        samples = await _wakes(lab, writer, replica, lab.peers())
    work = "From a write to its watcher on another PostgreSQL replica, p50"
    yield Result(work, " ms", samples, [Target("at most", 7, FLOOR)])


async def fan_out(lab, watchers):
    count, ours = lab.effort.scaled(watchers), lab.sqlite()
    items = await ours.start_work(1)
    watched = {peer: await peer.mirror(items) for peer in lab.peers(ETCD)}
    with contextlib.ExitStack() as streams:
        samplers = {}
        # Runwatch's last, so that its streams are not idle for long enough to be sent anything.
        for system, (item,) in (*watched.items(), (ours, items)):
            deliver = await _fan_out(system, item, count, streams)
            samplers[system.name] = rate(deliver, [item], count)
        samples = await lab.effort.interleave(samplers)
    await ours.settle(lambda: 0)
    yield Result(
        f"Deliveries to {count:,} watchers", "/s", samples, [Target("at least", 0.8, FLOOR)]
    )


async def catch_up(lab):
    size = min(500, lab.effort.scaled(_BACKLOG))
    rounds = lab.effort.scaled(_BACKLOG) // size
    async with contextlib.AsyncExitStack() as stack:
        # Like the earlier servers, it has no token.
        servers = {RUNWATCH: await stack.enter_async_context(lab.serving("log", SQLITE, token=""))}
        for name in (FIRST_DELTAS, RELEASE):
            if name not in lab.missing:
                earlier = contextlib.aclosing(lab.serve_release(name, SQLITE))
                servers[name] = await stack.enter_async_context(earlier)
        samples = await lab.effort.interleave(
            {name: await _replays(server, size, rounds) for name, server in servers.items()}
        )
    work = f"A watcher catching up on {size * rounds:,} events"
    yield Result(work, "/s", samples, [Target("at least", 2, FIRST_DELTAS)])


async def _replays(server, size, rounds):
    """Has `size` operations report `rounds` times each. Gives a sampler of reading that back."""
    group_id, count = unique("backlog"), size * rounds
    items = await server.start_work(size, group_id)
    after = items[-1].operation.revision
    for _ in range(rounds):
        await batch_writer(server)(items)

    async def replay(_):
        request = WatchRequest(filter={"group_id": group_id}, after_revision=after)
        stream, reached = server.waits.Watch(request), after
        while reached < after + count:
            if events := (await stream.read()).events:
                assert events[0].revision == reached + 1
                reached += len(events)
                assert events[-1].revision == reached
        stream.cancel()

    return rate(replay, [None], count)


async def _wakes(lab, writer, watcher, peers):
    items = await writer.start_work(1)
    with contextlib.ExitStack() as streams:
        samplers = {RUNWATCH: await wake_time(writer, watcher, *items, streams)}
        for peer in peers:
            samplers[peer.name] = await wake_time(peer, peer, *await peer.mirror(items), streams)
        return await lab.effort.interleave(samplers)


async def wake_time(writer, watcher, item, streams):
    """A sampler of the time from a write to its watcher. `streams` closes the watch."""
    stream, next_step = await watcher.watch(item)
    streams.callback(stream.cancel)

    async def woken():
        step = await next_step()
        return step, time.perf_counter()

    async def once():
        waking = asyncio.create_task(woken())
        # Both sides finish with the last write, and the watcher is asleep.
        await asyncio.sleep(0.002)
        sent_at = time.perf_counter()
        await writer.write(item)
        step, woken_at = await waking
        assert step == item.step
        return woken_at - sent_at

    return median_ms(once)


async def _fan_out(system, item, count, streams):
    """Opens the watchers. Gives a write that ends when the last of them has its event.

    With one write at a time, no system gains by putting several events into one message.
    """
    opened = await asyncio.gather(*(system.watch(item) for _ in range(count)))
    delivered, missing = None, 0

    async def follow(next_step):
        nonlocal missing
        while True:
            assert await next_step() == item.step
            missing -= 1
            if not missing:
                delivered.set_result(None)

    following = asyncio.gather(*(follow(next_step) for _, next_step in opened))
    # Cancelling a read cancels its stream.
    streams.callback(following.cancel)
    following.add_done_callback(lambda ended: ended.exception())

    async def deliver(item):
        nonlocal delivered, missing
        delivered, missing = asyncio.Future(), count
        await system.write(item)
        first, _ = await asyncio.wait([delivered, following], return_when=asyncio.FIRST_COMPLETED)
        first.pop().result()

    return deliver
