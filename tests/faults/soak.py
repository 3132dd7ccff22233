"""Plays rounds on both databases at once, until there have been enough faults and writes."""

import argparse
import itertools
import multiprocessing
import os
import random
import shutil
import sys
import tempfile
import time
import traceback
from collections import Counter
from concurrent.futures import FIRST_COMPLETED, ProcessPoolExecutor, wait
from pathlib import Path

from tests.faults import rounds
from tests.faults.verdict import Verdict, judge
from tests.support import programs

_BACKENDS = ["sqlite", "postgres"]
_PROBLEMS_SHOWN = 20


def parse(arguments):
    parser = argparse.ArgumentParser(prog="python -m tests.faults.soak", description=__doc__)
    add = parser.add_argument
    add("--faults", type=int, default=500, help="at least this many (default: %(default)s)")
    add("--writes", type=int, default=200_000, help="at least this many (default: %(default)s)")
    add("--db", choices=_BACKENDS, type=str.lower, help="only this database")
    add("--seed", type=int, default=random.randrange(10**6), help="the first round's")
    add("--round", type=int, default=60, metavar="SECONDS", help="(default: %(default)s)")
    add("--keep", type=Path, default=Path("build/soak"), metavar="FOLDER", help="for failed rounds")
    options = parser.parse_args(arguments)
    options.backends = [options.db] if options.db else _BACKENDS
    for program in ["prlimit", *{"postgres"}.intersection(options.backends)]:
        if not programs.find(program):
            parser.error(f"{program} is not installed; see docs/guarantees.md")
    return options


def play_and_judge(backend, folder, seed, seconds):
    try:
        rounds.play(backend, folder, seed, seconds)
        return judge(folder)
    except Exception:
        problem = f"the round broke off:\n{traceback.format_exc()}"
        return Verdict([problem], Counter(), Counter())


def soak(options, play=play_and_judge):
    """Gives the verdicts of each database. No round begins after one has failed."""
    verdicts = {backend: [] for backend in options.backends}
    seeds = {backend: itertools.count(options.seed) for backend in options.backends}
    options.keep.mkdir(parents=True, exist_ok=True)
    running = {}
    # A process for each round, which gives its history's memory back.
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(len(verdicts), spawn, max_tasks_per_child=1) as pool:

        def begin(backend):
            seed = next(seeds[backend])
            folder = Path(tempfile.mkdtemp(prefix=f"{backend}-{seed}-", dir=options.keep)).resolve()
            running[pool.submit(play, backend, folder, seed, options.round)] = backend, seed, folder

        for backend in verdicts:
            begin(backend)
        while running:
            for ended in wait(running, return_when=FIRST_COMPLETED).done:
                backend, seed, folder = running.pop(ended)
                verdicts[backend].append(verdict := ended.result())
                _report_round(backend, seed, folder, verdict)
                if not verdict.problems:
                    shutil.rmtree(folder)
                if not _is_over(list(itertools.chain(*verdicts.values())), options):
                    begin(backend)
    return verdicts


def _is_over(verdicts, options):
    return any(verdict.problems for verdict in verdicts) or (
        sum(verdict.faults.total() for verdict in verdicts) >= options.faults
        and sum(verdict.figures["writes"] for verdict in verdicts) >= options.writes
    )


def _report_round(backend, seed, folder, verdict):
    figures = f"{verdict.faults.total()} faults, {verdict.figures['writes']:,} writes"
    print(f"{backend}, seed {seed}: {figures}, {len(verdict.problems)} violations", flush=True)
    if verdict.problems:
        print(*verdict.problems[:_PROBLEMS_SHOWN], f"Its history is in {folder}", sep="\n")


def table(verdicts):
    """In Markdown, as docs/guarantees.md has it."""
    columns = {backend: _totals(played) for backend, played in verdicts.items()}
    columns["total"] = both = _totals(list(itertools.chain(*verdicts.values())))
    lines = [["", *columns], ["---", *["---:"] * len(columns)]]
    lines += [[name, *(f"{column[name]:,}" for column in columns.values())] for name in both]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _totals(verdicts):
    totals, faults = Counter(rounds=len(verdicts), violations=0, faults=0), Counter()
    for verdict in verdicts:
        totals.update(verdict.figures, violations=len(verdict.problems))
        totals.update(faults=verdict.faults.total())
        faults.update(verdict.faults)
    totals.update({f"fault: {kind.replace('_', ' ')}": faults[kind] for kind in sorted(faults)})
    return totals


def main(arguments=None, play=play_and_judge):
    started = time.monotonic()
    verdicts = soak(parse(arguments), play)
    print(f"\n{table(verdicts)}\n\n{time.monotonic() - started:.0f} s")
    return int(any(verdict.problems for verdict in itertools.chain(*verdicts.values())))


if __name__ == "__main__":
    # A round forks only to run other programs, while its threads use gRPC.
    os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
    sys.exit(main())
