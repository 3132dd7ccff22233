"""An operation's text and metrics: how soon and how fast they are stored, and read again."""

import asyncio
import contextlib
import functools
import math
import random
import time

from benchmarks import quiet
from benchmarks.measuring import length_ms, median_ms, rate, repeating
from benchmarks.results import FLOOR, RUNWATCH, Result, Target
from benchmarks.rows.watching import WAKE, wake_time
from benchmarks.systems.ours import unique
from runwatch.v1 import output_service_pb2 as output

_LINE_BYTES, _TAIL_LINES, _CHART_POINTS = 100, 100, 1000
_KEPT_LINES, _KEPT_POINTS = 64 * 2**20 // _LINE_BYTES, 1_000_000
# A log of this many is nearly as long as is kept, with the warning that came before them.
_KEPT_REDRAWS = _KEPT_LINES * 99 // 100
_MOST_ITEMS = 10_000
_CHATTY = 100
# A burst fills half the client's buffer, which it sends in pieces and calls of about these sizes.
_BURST_LINES, _PIECE_LINES, _PIECES_A_CALL = 40_960, 640, 16
# The clients gather writes for up to this many milliseconds.
_GATHERING = 50
_HUNDREDTH, _CLIENT_ALONE = "of a hundredth", "the floor through the client"


async def follow(lab, kind):
    async with (
        lab.two_ends(kind) as (writer, reader),
        writer.client() as writing,
        reader.client() as reading,
        contextlib.AsyncExitStack() as streams,
    ):
        printing, reporting = await writer.start_work(2, lease=None)
        reporter = writing.reporter(printing.id)
        chunks = await streams.enter_async_context(
            contextlib.aclosing(reading.output(printing.id, follow=True))
        )
        (line,) = _lines(1)

        async def once():
            # The client has finished with the last line, and the follower is asleep.
            await reporter.flush()
            await asyncio.sleep(_GATHERING / 1000)
            written_at = time.perf_counter()
            reporter.write(line)
            assert (await anext(chunks)).text == line
            return time.perf_counter() - written_at

        samples = await lab.effort.with_fewer_samples().interleave(
            {RUNWATCH: median_ms(once), WAKE: await wake_time(writer, reader, reporting, streams)}
        )
    where = "" if reader is writer else " on another replica"
    work = f"{kind}: from write to a follower{where}, p50"
    yield Result(work, " ms", samples, [Target("at most", 2, WAKE, plus=_GATHERING)])


async def text(lab, kind):
    lines, floor = _lines(lab.effort.scaled(_BURST_LINES)), lab.floor()
    pieces = ["".join(lines[n : n + _PIECE_LINES]) for n in range(0, len(lines), _PIECE_LINES)]
    megabytes = len(lines) * _LINE_BYTES / 1e6

    async def through(client, texts, item):
        reporter = client.reporter(item.id)
        for text in texts:
            reporter.write(text)
        await reporter.flush()

    async def plainly(item):
        for start in range(0, len(pieces), _PIECES_A_CALL):
            await _append(floor, item, pieces[start : start + _PIECES_A_CALL])

    async with lab.serving("text", kind) as ours, ours.client() as client, floor.client() as alone:
        for shape, texts in (("lines of 100 bytes", lines), ("pieces of 64 KB", pieces)):
            items = await ours.start_work(1, lease=None)
            bursts = {
                RUNWATCH: functools.partial(through, client, texts),
                FLOOR: plainly,
                _CLIENT_ALONE: functools.partial(through, alone, texts),
            }
            samples = await lab.effort.with_fewer_samples().interleave(
                {name: rate(burst, items, megabytes) for name, burst in bursts.items()}
            )
            # A client that had dropped text would have left a mark.
            assert await _tail(ours, *items, len(lines)) == "".join(lines)
            work = f"{kind}: text from one client, written in {shape}"
            yield Result(work, " MB/s", samples, [Target("at least", 0.3, FLOOR)])


async def excerpts(lab, kind):
    lines, points = lab.effort.scaled(_KEPT_LINES), lab.effort.scaled(_KEPT_POINTS)
    shown, tails, charts = lab.effort.scaled(_CHART_POINTS), {}, {}
    async with lab.serving("excerpts", kind) as ours:
        for name, share in ((RUNWATCH, 1), (_HUNDREDTH, 100)):
            (item,) = await ours.start_work(1)
            tails[name] = length_ms(await _tail_reader(ours, item, lines // share))
            charts[name] = length_ms(await _chart_reader(ours, item, points // share, shown))
        await ours.settle(lambda: 0)
        for work, samplers in (
            (f"the last {_TAIL_LINES} lines of {lines * _LINE_BYTES / 2**20:.2g} MiB", tails),
            (f"{shown:,} points out of {points:,}", charts),
        ):
            samples = await lab.effort.with_fewer_samples().interleave(samplers)
            yield Result(f"{kind}: {work}, p50", " ms", samples, [Target("at most", 3, _HUNDREDTH)])


async def redraws(lab, kind):
    count = lab.effort.scaled(_KEPT_REDRAWS)
    async with lab.serving("redraws", kind) as ours:
        for what, drawing in (("one bar's redraws", "\r{}"), ("a nested bar's", "\n\r{}\x1b[A")):
            samplers = {}
            for name, share in ((RUNWATCH, 1), (_HUNDREDTH, 100)):
                (item,) = await ours.start_work(1, lease=None)
                samplers[name] = length_ms(await _bar_reader(ours, item, drawing, count // share))
            await ours.settle(lambda: 0)
            samples = await lab.effort.with_fewer_samples().interleave(samplers)
            size = f"{count * _LINE_BYTES / 2**20:.2g} MiB"
            work = f"{kind}: the last {_TAIL_LINES} lines of {size} of {what}, p50"
            yield Result(work, " ms", samples, [Target("at most", 3, _HUNDREDTH)])


async def chatty(lab, kind):
    lines = _lines(100)
    async with lab.serving("chatty", kind) as ours:
        items = await ours.start_work(lab.effort.scaled(_CHATTY))

        async def chat(item):
            item.step += 1
            points = [{"name": name, "step": item.step, "value": 0.5} for name in ("loss", "rate")]
            await _append(ours, item, lines, points)

        async with repeating(chat, items):
            lengths = await quiet.disturbance(ours, asyncio.sleep(lab.effort.total_seconds))
    load = f"{len(items)} jobs that each write {len(lines)} lines and 2 points without a pause"
    yield await quiet.judge(lab, kind, load, lengths)


async def _append(system, item, texts=(), points=()):
    request = output.AppendRequest(
        id=item.id, claim_token=item.claim_token, points=points, request_id=unique("append")
    )
    for text in texts:
        request.chunks.add(text=text)
    assert (await system.calls.Append(request)).position


def _lines(count):
    """Like a training log's, so that they compress about as well."""
    draw = random.Random(count).random
    return [
        f"INFO trainer step={step} loss={draw():.6f} grad_norm={draw():.4f} lr={draw():.3e} "
        f"batch={draw().hex()}".ljust(_LINE_BYTES - 1)[: _LINE_BYTES - 1]
        + "\n"
        for step in range(count)
    ]


async def _tail(ours, item, lines):
    request = output.ReadOutputRequest(id=item.id, tail_bytes=lines * _LINE_BYTES)
    return "".join(
        [one.text async for page in ours.calls.ReadOutput(request) for one in page.chunks]
    )


async def _tail_reader(ours, item, count):
    lines, last = _lines(min(count, _MOST_ITEMS)), []
    for start in range(0, count, len(lines)):
        await _append(ours, item, written := lines[: count - start])
        last = (last + written)[-_TAIL_LINES:]

    async def read():
        assert await _last_lines(ours, item) == [line[:-1] for line in last]

    return read


async def _last_lines(ours, item):
    request = output.ReadLinesRequest(id=item.id, before=_TAIL_LINES)
    return [line.text async for page in ours.calls.ReadLines(request) for line in page.lines]


async def _bar_reader(ours, item, drawing, count):
    def bar(step):
        return f"{step / count:4.0%}|{'█' * (10 * step // count):10}| {step}/{count} [01:23<04:56]"

    def drawn(step):
        text = drawing.format(bar(step) + "{}")
        return text.format(" " * (_LINE_BYTES + 2 - len(text.encode())))

    await _append(ours, item, ["warning\n"])
    for start in range(0, count, _PIECE_LINES):
        steps = range(start, min(start + _PIECE_LINES, count))
        await _append(ours, item, ["".join(map(drawn, steps))])

    async def read():
        lines = await _last_lines(ours, item)
        assert (lines[0], lines[-1]) == ("warning", bar(count - 1))

    return read


async def _chart_reader(ours, item, count, shown):
    draw = random.Random(count).random
    for start in range(0, count, _MOST_ITEMS):
        steps = range(start, min(start + _MOST_ITEMS, count))
        points = [
            {"name": "loss", "step": n, "value": math.exp(-n / count) + draw()} for n in steps
        ]
        await _append(ours, item, points=points)

    async def read():
        request = output.GetMetricsRequest(id=item.id, max_points=shown)
        (series,) = (await asyncio.wait_for(ours.calls.GetMetrics(request), 20)).series
        assert (series.total_points, series.points[-1].step) == (count, count - 1)
        assert shown / 4 < len(series.points) <= shown

    return read
