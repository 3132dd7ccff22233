"""How a figure is taken, whichever system gives it."""

import asyncio
import contextlib
import math
import statistics
import time
from dataclasses import dataclass, replace

# Calls in flight in the rows that say "64 at once".
AT_ONCE = 64


@dataclass(frozen=True)
class Effort:
    samples: int
    seconds: float
    quick: bool

    @property
    def total_seconds(self):
        """The length of all of a system's samples, for a row that takes one long sample."""
        return self.samples * self.seconds

    def with_fewer_samples(self):
        return replace(self, samples=math.ceil(self.samples / 3))

    def scaled(self, count, least=4):
        """A number of watchers, claimers or operations; under --quick, 1/500 of it."""
        return max(least, count // 500) if self.quick else count

    async def interleave(self, samplers):
        """Each name's samples. A sampler takes a length in seconds and gives one figure."""
        names = list(samplers)
        for name in names:
            await samplers[name](self.seconds / 3)
        samples = {name: [] for name in names}
        for _ in range(self.samples):
            for name in names:
                samples[name].append(await samplers[name](self.seconds))
            # No system always runs in the wake of the same other one.
            names.reverse()
        return samples


def rate(call, items, each=1):
    """A sampler of things a second, with one call in flight for each item."""

    async def sample(seconds):
        started = time.perf_counter()

        async def repeat(item):
            calls = 0
            while not calls or time.perf_counter() < started + seconds:
                await call(item)
                calls += 1
            return calls

        calls = await asyncio.gather(*map(repeat, items))
        return sum(calls) * each / (time.perf_counter() - started)

    return sample


def median_ms(step):
    """A sampler of one step at a time. The step gives the seconds of its part that counts."""

    async def sample(seconds):
        until = time.perf_counter() + seconds
        lengths = [await step()]
        while time.perf_counter() < until:
            lengths.append(await step())
        return statistics.median(lengths) * 1000

    return sample


def length_ms(call):
    """A sampler of one call at a time, all of which counts."""

    async def step():
        return (await timed(call))[0]

    return median_ms(step)


def p99(lengths):
    return sorted(lengths)[math.ceil(0.99 * len(lengths)) - 1]


@contextlib.asynccontextmanager
async def repeating(call, items):
    """A load that keeps one call in flight for each item, until the block ends."""

    async def repeat(item):
        while True:
            await call(item)

    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(repeat(item)) for item in items]
        yield
        for task in tasks:
            task.cancel()


async def timed(call):
    """The seconds that `call()` took to be answered, and its answer."""
    started = time.perf_counter()
    answer = await call()
    return time.perf_counter() - started, answer
