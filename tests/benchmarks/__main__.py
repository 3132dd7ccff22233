"""Measures Runwatch beside a bare gRPC echo server (the floor), etcd and a2a-sdk.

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

from runwatch_server.app import tune_gc
from tests.benchmarks import machine
from tests.benchmarks.lab import POSTGRES, Lab
from tests.benchmarks.measuring import Effort
from tests.benchmarks.results import HEADING
from tests.benchmarks.rows import ON_POSTGRES, ROWS

_LONGEST_ROW = 1800


def _positive(kind):
    def positive(text):
        if not (value := kind(text)) > 0:
            raise ValueError(text)
        return value

    return positive


def _options():
    parser = argparse.ArgumentParser("python -m tests.benchmarks", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=ROWS, default=ROWS, metavar="NAME", help=", ".join(ROWS))
    add("--samples", type=_positive(int), help="samples of each system in a row (default 9)")
    add("--seconds", type=_positive(float), help="the length of a sample (default 0.7)")
    add("--quick", action="store_true", help="a tiny scale, whose figures mean nothing")
    add("--chart", type=Path, metavar="FILE", help="write the headline figures as an SVG")
    add(
        "--filled",
        type=Path,
        metavar="FOLDER",
        help="keep the large databases here for later runs; empty it when the schema changes",
    )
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
    filled = options.filled or folder
    filled.mkdir(parents=True, exist_ok=True)
    results, failed = [], []
    async with Lab(effort, folder, filled, options.prefix) as lab:
        print(*machine.describe(folder, lab.missing), sep="\n\n")
        print(f"\nMedians of {effort.samples} interleaved samples of {effort.seconds:g} s.\n")
        print(HEADING, flush=True)
        started = time.monotonic()
        for name in options.only:
            if name in ON_POSTGRES and POSTGRES in lab.missing:
                print(f"| {name} | - | | | - | left out |")
                continue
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
        print(f"\nIt took {time.monotonic() - started:.0f} s.", file=sys.stderr)
    return results, failed


def main():
    options = _options()
    tune_gc()
    with tempfile.TemporaryDirectory(prefix="runwatch-bench-") as folder:
        results, failed = asyncio.run(_run(options, Path(folder)))
    if options.chart:
        from tests.benchmarks import chart

        if not (headlines := [result for result in results if result.headline]):
            sys.exit("--chart needs at least one of the rows get, report, client and wake")
        chart.draw(headlines, options.chart)
    if failed:
        sys.exit(f"These rows failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
