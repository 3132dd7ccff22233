"""Measures Runwatch beside a bare gRPC echo server (the floor) and its peers.

This process is the load generator for all of them. It prints a Markdown table.
"""

import argparse
import asyncio
import gc
import shlex
import sys
import tempfile
import time
import traceback
from pathlib import Path

from benchmarks import filling, machine
from benchmarks.datasets import COUNTS
from benchmarks.lab import Lab
from benchmarks.measuring import Effort
from benchmarks.results import HEADING, POSTGRES
from benchmarks.rows import ROWS, TOPICS, needs_postgres, picked
from runwatch_server.app import tune_gc
from tests.support.programs import ROOT

_LONGEST_ROW = 1800


def _positive(kind):
    def positive(text):
        if not (value := kind(text)) > 0:
            raise ValueError(text)
        return value

    return positive


def _options():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add(
        "--only",
        nargs="+",
        choices=[*TOPICS, *ROWS],
        default=TOPICS,
        metavar="NAME",
        help="topics or their rows. "
        + "; ".join(f"{topic}: {', '.join(rows)}" for topic, rows in TOPICS.items()),
    )
    add("--samples", type=_positive(int), help="samples of each system in a row (default 9)")
    add("--seconds", type=_positive(float), help="the length of a sample (default 0.7)")
    add("--quick", action="store_true", help="a tiny scale, whose figures mean nothing")
    add("--chart", type=Path, metavar="FILE", help="write the headline figures as an SVG")
    add(
        "--filled",
        type=Path,
        default=ROOT / "build/benchmarks",
        metavar="FOLDER",
        help="where the large databases are kept for later runs (default build/benchmarks)",
    )
    add("--fill", action="store_true", help="make the large databases, and measure nothing")
    add(
        "--prefix",
        type=shlex.split,
        default=[],
        metavar="COMMAND",
        help="run Runwatch's servers under this, with {name} replaced by each one's name, "
        "as in 'py-spy record -o {name}.svg --'",
    )
    return parser.parse_args()


async def _run(options, folder):
    """Gives the results, and the names of the rows that failed."""
    samples, seconds = (1, 0.05) if options.quick else (9, 0.7)
    effort = Effort(options.samples or samples, options.seconds or seconds, options.quick)
    filled = folder if options.quick else options.filled
    results, failed, lengths = [], [], []
    async with Lab(effort, folder, filled, options.prefix) as lab:
        print(*machine.describe(folder, lab.missing), sep="\n\n")
        print(f"\nMedians of {effort.samples} interleaved samples of {effort.seconds:g} s.\n")
        print(HEADING, flush=True)
        started = time.monotonic()
        for name in picked(options.only):
            if needs_postgres(name) and POSTGRES in lab.missing:
                print(f"| {name} | - | | | - | left out |")
                continue
            row_started = time.monotonic()
            # One row's failure does not cost the minutes that the others took.
            try:
                async with asyncio.timeout(_LONGEST_ROW):
                    async for result in ROWS[name](lab):
                        results.append(result)
                        print(result.line(), flush=True)
            except Exception:
                traceback.print_exc()
                failed.append(name)
            # Or the next row would pay for collecting this one's streams.
            gc.collect()
            lengths.append(f"{name} {time.monotonic() - row_started:.0f}")
        print(
            f"\nIt took {time.monotonic() - started:.0f} s: {', '.join(lengths)}.", file=sys.stderr
        )
    return results, failed


def main():
    options = _options()
    if options.fill or (options.only is TOPICS and not options.quick):
        filling.fill_all(options.filled, COUNTS)
    if options.fill:
        return
    tune_gc()
    with tempfile.TemporaryDirectory(prefix="runwatch-bench-") as folder:
        results, failed = asyncio.run(_run(options, Path(folder)))
    if options.chart:
        from benchmarks import chart

        if not (headlines := [result for result in results if result.headline]):
            sys.exit("--chart needs at least one of the rows get, report, client and wake")
        chart.draw(headlines, options.chart)
    if failed:
        sys.exit(f"These rows failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
