"""A month of machine time, reported after the fact, so that the cost has a past."""

import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial

from runwatch import Client

_DAYS = 30
# A job's name, team, machine, rate and usual hours.
_JOBS = (
    ("finetune-llama", "language", "8xH100", "31.20", 7),
    ("train-ranker", "search", "4xA100", "16.40", 6),
    ("embed-catalog", "search", "2xL40S", "5.96", 9),
    ("eval-suite", "language", "1xH100", "3.90", 8),
    ("transcode", "media", "64 vCPU", "2.72", 7),
)


def record(rw: Client) -> None:
    with ThreadPoolExecutor(10) as threads:
        list(threads.map(partial(_record_day, rw), range(_DAYS, 0, -1)))


def _record_day(rw: Client, days_ago: int) -> None:
    dice, day = random.Random(days_ago), datetime.now(UTC) - timedelta(days=days_ago)
    pace = (0.45 if day.weekday() >= 5 else 1) * (1.25 - days_ago / _DAYS / 2)
    for name, team, machine, rate, hours in _JOBS:
        id = rw.create_job(name, id=f"{name}-{day:%m%d}", tags={"team": team}).id
        job = rw.reporter(id)
        job.machine_up(machine, cost_per_hour=rate, at=day)
        job.machine_down(at=day + timedelta(hours=hours * pace * dice.uniform(0.6, 1.4)))
        job.exit(0)
