"""The dashboard in headless Chromium: its first screen, and its memory under a stream of news."""

import asyncio
import contextlib
import itertools
import json
import time

from playwright.async_api import async_playwright, expect

from benchmarks.datasets import history
from benchmarks.measuring import median_ms, repeating
from benchmarks.results import RUNWATCH, SQLITE, Result, Target
from runwatch.v1 import output_service_pb2 as output
from runwatch.v1 import worker_service_pb2 as worker
from tests.support import browser, programs
from tests.support.servers import free_port

_FEW = 100
_EVENTS_A_SECOND, _BATCH = 500, 50
_LOG_BYTES, _LINE_BYTES, _LINES_A_CALL = 64 * 2**20, 128, 8192
_TRICKLE = 50
_READINGS = 8
_AT_FIRST = "at first"
_FLAT = [Target("at most", 1, _AT_FIRST, plus=1)]
# Preact may or may not still hold the previous drawing of a log's lines, which takes about 4 MB.
_FLAT_LOG = [Target("at most", 1, _AT_FIRST, plus=5)]
_PATIENCE_MS = 300_000
_DRAWN_AT = """async () => {
  const text = (selector) => document.querySelector(selector)?.textContent ?? "";
  while (!text(".running-row") || !/[0-9]/.test(text(".stat-value"))) {
    if (performance.now() > 60000) throw new Error(text("body"));
    await new Promise(requestAnimationFrame);
  }
  return performance.now();
}"""


async def first_screen(lab):
    """From opening the address in a new profile until the totals and the lists are drawn."""
    large, beside = lab.counts(history)[0], f"with {_FEW}"
    async with contextlib.AsyncExitStack() as stack:
        chromium = await stack.enter_async_context(_chromium())
        sites = {
            name: await stack.enter_async_context(_Site.serving(lab, chromium, count))
            for name, count in ((RUNWATCH, large), (beside, _FEW))
        }
        await stack.enter_async_context(sites[RUNWATCH].under_load())
        samplers = {name: median_ms(site.first_screen) for name, site in sites.items()}
        samples = await lab.effort.interleave(samplers)
    work = f"With {large:,} stored and {_EVENTS_A_SECOND} events/s: the dashboard's first screen"
    yield Result(work, " ms", samples, [Target("at most", 2, beside)])


async def memory(lab):
    """The page's heap after a collection, early and late."""
    seconds = 2 * lab.effort.total_seconds
    count = lab.counts(history)[-1]
    async with _chromium() as chromium, _Site.serving(lab, chromium, count) as site:
        async with site.under_load(), site.page("operations") as page:
            await expect(page.get_by_role("progressbar").first).to_be_visible(timeout=_PATIENCE_MS)
            await asyncio.sleep(seconds / 2)
            first = await _least_heap(page, seconds / 2)
            await asyncio.sleep(seconds)
            samples = {RUNWATCH: [await _least_heap(page, seconds / 2)], _AT_FIRST: [first]}
        work = f"The dashboard's heap after {seconds:g} s more of {_EVENTS_A_SECOND} events/s"
        yield Result(work, " MB", samples, _FLAT)

        (item,) = await site.ours.start_work(1, lease=None)
        lines = lab.effort.scaled(_LOG_BYTES // _LINE_BYTES)
        async with site.page(f"operations/{item.id}") as page:
            heaps = []
            for numbers in (range(lines // 16), range(lines // 16, lines)):
                # The last lines trickle in, so that many redraws each keep most of what they had.
                await site.write(item.id, numbers[: -len(numbers) // 100], _LINES_A_CALL)
                await site.write(item.id, numbers[-len(numbers) // 100 :], _TRICKLE, pause=0.05)
                last = f"line {numbers[-1]} "
                await expect(page.get_by_role("log")).to_contain_text(last, timeout=_PATIENCE_MS)
                heaps.append(await _heap(page))
        size = f"{lines * _LINE_BYTES / 2**20:.3g} MiB"
        work = f"The dashboard's heap after following a log of {size}"
        yield Result(work, " MB", {RUNWATCH: heaps[1:], _AT_FIRST: heaps[:1]}, _FLAT_LOG)


@contextlib.asynccontextmanager
async def _chromium():
    async with async_playwright() as playwright:
        path = programs.require("chromium")
        yield await playwright.chromium.launch(executable_path=path, args=browser.FLAGS)


async def _heap(page):
    session = await page.context.new_cdp_session(page)
    await session.send("HeapProfiler.collectGarbage")
    return (await session.send("Runtime.getHeapUsage"))["usedSize"] / 1e6


async def _least_heap(page, seconds):
    """A busy page's heap swings by over a megabyte from one reading to the next."""
    heaps = []
    for _ in range(_READINGS):
        heaps.append(await _heap(page))
        await asyncio.sleep(seconds / _READINGS)
    return min(heaps)


class _Site:
    def __init__(self, ours, url, chromium):
        self.ours, self._url, self._chromium = ours, url, chromium

    @classmethod
    @contextlib.asynccontextmanager
    async def serving(cls, lab, chromium, count):
        address = f"127.0.0.1:{free_port()}"
        flags = ("--http-listen", address)
        async with lab.serving(f"dashboard-{count}", SQLITE, history, count, flags=flags) as ours:
            yield cls(ours, f"http://{address}", chromium)

    @contextlib.asynccontextmanager
    async def page(self, path=None):
        async with await self._chromium.new_context() as profile:
            token = json.dumps(self.ours.token)
            await profile.add_init_script(f"sessionStorage['runwatch-token:/'] = {token}")
            page = await profile.new_page()
            if path:
                await page.goto(f"{self._url}/#/{path}")
            yield page

    async def first_screen(self):
        async with self.page() as page:
            await page.goto(self._url, wait_until="commit")
            return await page.evaluate(_DRAWN_AT) / 1000

    @contextlib.asynccontextmanager
    async def under_load(self):
        """Reports on the latest operations, which are those on the screen."""
        items = await self.ours.start_many(_BATCH)
        began, batches = time.perf_counter(), itertools.count(1)

        async def report(_):
            reports = [item.next_report() for item in items]
            for each in reports:
                each.updates[0].progress.total = 10_000
            await self.ours.calls.BatchReport(worker.BatchReportRequest(reports=reports))
            due = began + next(batches) * _BATCH / _EVENTS_A_SECOND
            await asyncio.sleep(max(0, due - time.perf_counter()))

        async with repeating(report, [None]):
            yield

    async def write(self, id, numbers, each, pause=0):
        for start in range(0, len(numbers), each):
            lines = (f"\x1b[32mINFO\x1b[0m line {n} " for n in numbers[start:][:each])
            text = "".join(line.ljust(_LINE_BYTES - 1, ".") + "\n" for line in lines)
            await self.ours.calls.Append(output.AppendRequest(id=id, chunks=[{"text": text}]))
            await asyncio.sleep(pause)
