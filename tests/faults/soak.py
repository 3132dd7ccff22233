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

from tests.faults import figures, kinds, rounds
from tests.faults.verdict import Verdict, judge
from tests.support import programs

_BACKENDS = ["sqlite", "postgres"]
_KINDS = [kind.__name__ for track in kinds.tracks("postgres") for kind in track]
_PROBLEMS_SHOWN = 20


def parse(arguments):
    parser = argparse.ArgumentParser(prog="python -m tests.faults.soak", description=__doc__)
    add = parser.add_argument
    add("--faults", type=int, default=500, help="at least this many (default: %(default)s)")
    add("--writes", type=int, default=200_000, help="at least this many (default: %(default)s)")
    add("--minutes", type=float, help="begin rounds for this long, whatever the two counts")
    add("--db", choices=_BACKENDS, type=str.lower, help="only this database")
    add("--seed", type=int, default=random.randrange(10**6), help="the first round's")
    add("--round", type=int, default=60, metavar="SECONDS", help="(default: %(default)s)")
    add("--quick", action="store_true", help="forks, no fsync, and short pauses between faults")
    add("--kinds", nargs="+", choices=_KINDS, metavar="KIND", help="only these kinds of fault")
    add("--keep", type=Path, default=Path("build/soak"), metavar="FOLDER", help="for failed rounds")
    options = parser.parse_args(arguments)
    options.backends = [options.db] if options.db else _BACKENDS
    for backend in options.backends:
        if not any(kinds.tracks(backend, options.kinds)):
            parser.error(f"{backend} has none of those faults; add --db postgres")
    for program in ["prlimit", "faketime", *{"postgres"}.intersection(options.backends)]:
        if not programs.find(program):
            parser.error(f"{program} is not installed; see docs/soak.md")
    return options


def play_and_judge(backend, folder, seed, options):
    try:
        rounds.play(backend, folder, seed, options)
        return judge(folder)
    except Exception:
        problem = f"the round broke off:\n{traceback.format_exc()}"
        return Verdict([problem], Counter(), Counter())


def soak(options, play=play_and_judge):
    """Gives the verdicts of each database. No round begins after one has failed."""
    verdicts = {backend: [] for backend in options.backends}
    seeds = {backend: itertools.count(options.seed) for backend in options.backends}
    options.keep.mkdir(parents=True, exist_ok=True)
    running, started = {}, time.monotonic()
    # A process for each round, which gives its history's memory back.
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(len(verdicts), spawn, max_tasks_per_child=1) as pool:

        def begin(backend):
            seed = next(seeds[backend])
            folder = Path(tempfile.mkdtemp(prefix=f"{backend}-{seed}-", dir=options.keep)).resolve()
            played = pool.submit(play, backend, folder, seed, options)
            running[played] = backend, seed, folder

        for backend in verdicts:
            begin(backend)
        while running:
            for ended in wait(running, return_when=FIRST_COMPLETED).done:
                backend, seed, folder = running.pop(ended)
                verdicts[backend].append(verdict := ended.result())
                _report_round(backend, seed, folder, verdict)
                if not verdict.problems:
                    shutil.rmtree(folder)
                if not _is_over(list(itertools.chain(*verdicts.values())), options, started):
                    begin(backend)
    return verdicts


def _is_over(verdicts, options, started):
    if any(verdict.problems for verdict in verdicts):
        return True
    if options.minutes is not None:
        return time.monotonic() - started >= 60 * options.minutes
    return (
        sum(verdict.faults.total() for verdict in verdicts) >= options.faults
        and sum(verdict.figures["Writes"] for verdict in verdicts) >= options.writes
    )


def _report_round(backend, seed, folder, verdict):
    done = f"{verdict.faults.total()} faults, {verdict.figures['Writes']:,} writes"
    print(f"{backend}, seed {seed}: {done}, {len(verdict.problems)} violations", flush=True)
    if verdict.problems:
        print(*verdict.problems[:_PROBLEMS_SHOWN], f"Its history is in {folder}", sep="\n")


def main(arguments=None, play=play_and_judge):
    started, options = time.monotonic(), parse(arguments)
    verdicts = soak(options, play)
    seeds = f"{options.seed} to {options.seed + max(map(len, verdicts.values())) - 1}"
    print(f"\n{figures.details(verdicts)}\n")
    print(f"With seeds {seeds}, it took {time.monotonic() - started:.0f} s:\n")
    print(figures.table(verdicts))
    return int(any(verdict.problems for verdict in itertools.chain(*verdicts.values())))


if __name__ == "__main__":
    # A round forks only to run other programs, while its threads use gRPC.
    os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
    sys.exit(main())
