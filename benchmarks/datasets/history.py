"""A month of runs and jobs, most of them finished, and each with its creation and one report."""

from datetime import timedelta

from benchmarks.filling import START, batches
from benchmarks.systems.ours import TAGS, progress

DAYS = 30
RUNS, JOBS = ("summarise", "translate", "pay_invoice", "transcribe"), ("train", "evaluate", "etl")
NAMES = RUNS + JOBS
TEAMS = [f"team-{number}" for number in range(11)]
# Of each group, the first is running, the second queued, three have failed and the rest succeeded.
GROUP_SIZE = 50
RUNNING, QUEUED, _FAILED = 0, 1, (2, 3, 4)
# What each has spent, unless it is queued.
COST_USD = "0.04"


def id_of(number):
    """Scattered, as callers' own ids are, which is the harder case for the index."""
    return f"op-{number * 0x9E3779B97F4A7C15 % 2**64:016x}"


def team_of(number):
    return TEAMS[number % len(TEAMS)]


def spec(number, name):
    return {
        "name": name,
        "group_id": f"sweep-{number // GROUP_SIZE}",
        "tags": {"team": team_of(number)} | {key: TAGS[key] for key in ("region", "customer")},
        "input": {"string_value": f"s3://inputs/{number:08}/request.json"},
        # A timer that is stored, and that no run of the benchmark lives to see.
        "policy": {"timeout": {"seconds": 36_000 * 86_400}},
        "job" if name in JOBS else "run": {},
    }


def success(name):
    result = {"string_value": "s3://outputs/0f3a9c1e/result.json"}
    if name in JOBS:
        return {"exit": {"exit_code": 0, "result": result}}
    return {"succeed": {"result": result}}


async def fill(filler, count):
    for numbers in batches(count):
        filler.time = START + timedelta(DAYS * numbers.start / count)
        await filler.create([spec(n, _name_of(n)) | {"id": id_of(n)} for n in numbers])
        await filler.report([_report(n) for n in numbers if n % GROUP_SIZE != QUEUED])


def _name_of(number):
    return NAMES[number % len(NAMES)]


def _report(number):
    updates = [{"start": {}}, progress(1), {"spend": {"cost_usd": COST_USD}}]
    if (place := number % GROUP_SIZE) in _FAILED:
        updates.append({"fail": {"code": "bad_input", "message": "the request has no body"}})
    elif place != RUNNING:
        updates.append(success(_name_of(number)))
    return {"id": id_of(number), "updates": updates}
