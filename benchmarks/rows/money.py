"""A month's usage, and a charge, in a large database."""

import asyncio
import contextlib
import functools
import random
from datetime import timedelta
from decimal import Decimal

from benchmarks import quiet
from benchmarks.datasets import accounts, history, nothing
from benchmarks.filling import BATCH, START
from benchmarks.measuring import length_ms, repeating
from benchmarks.results import RUNWATCH, Result, Target
from benchmarks.systems.ours import unique
from runwatch.v1.usage_service_pb2 import GetUsageRequest
from runwatch.v1.worker_service_pb2 import CreateRequest
from runwatch_server.drivers import connect

_READERS = 12
_BARE = "a bare GROUP BY"
# The history's costs in a table of three columns: seconds since START, team and millionths.
_BARE_TABLE = f"""
    CREATE TABLE costs AS
    WITH RECURSIVE numbers (n) AS (
        SELECT CAST(0 AS BIGINT) UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < {{count}}
    )
    SELECT n / {BATCH} * {BATCH} * {history.DAYS * 86_400} / {{count}} AS at,
        'team-' || (n - n / {len(history.TEAMS)} * {len(history.TEAMS)}) AS team,
        {int(Decimal(history.COST_USD).scaleb(6))} AS cost
    FROM numbers WHERE n - n / {history.GROUP_SIZE} * {history.GROUP_SIZE} != {history.QUEUED}
"""
_BARE_QUERY = "SELECT at / 86400, team, sum(cost), count(*) FROM costs GROUP BY 1, 2"


async def usage(lab, kind):
    count, readers = lab.counts(history)[0], lab.effort.scaled(_READERS)
    request = GetUsageRequest(
        start=START, end=START + timedelta(history.DAYS), group_by=["day", "tag:team"]
    )
    async with (
        lab.serving("usage", kind, history, count) as ours,
        _bare_query(lab, kind, count) as bare,
    ):
        expected = {
            (f"{START + timedelta(day):%F}", team): (Decimal(cost).scaleb(-6), operations)
            for day, team, cost, operations in await bare()
        }

        async def report(_=None):
            assert expected == {
                (row.keys["day"], row.keys["tag:team"]): (Decimal(row.cost_usd), row.operations)
                for row in (await ours.calls.GetUsage(request)).rows
            }

        samples = await lab.effort.with_fewer_samples().interleave(
            {RUNWATCH: length_ms(report), _BARE: length_ms(bare)}
        )
        async with repeating(report, range(readers)):
            lengths = await quiet.disturbance(ours, asyncio.sleep(lab.effort.total_seconds))
    work = f"{kind}: a month's usage of {count:,} operations, by day and tag"
    yield Result(work, " ms", samples, [Target("at most", 5, _BARE)])
    yield await quiet.judge(lab, kind, f"{readers} of those at once", lengths)


async def charge(lab, kind):
    large, small = lab.counts(accounts)
    beside, samplers = f"among {small:,}", {}
    async with contextlib.AsyncExitStack() as servers:
        for name, count in ((RUNWATCH, large), (beside, small)):
            serving = lab.serving(f"accounts-{count}", kind, accounts, count)
            ours = await servers.enter_async_context(serving)
            samplers[name] = length_ms(
                functools.partial(_charge, ours, random.Random(count), count)
            )
        samples = await lab.effort.interleave(samplers)
    work = f"{kind}: a Create that charges one of {large:,} accounts, p50"
    yield Result(work, " ms", samples, [Target("at most", 1.3, beside)])


async def _charge(ours, chance, count):
    spec = {
        "account": accounts.name_of(chance.randrange(count)),
        "generation": {"image_count": 4, "points_per_image": "2.5"},
    }
    created = await ours.calls.Create(CreateRequest(spec=spec, request_id=unique("create")))
    assert Decimal(created.operation.generation.settlement.charged_points) == 10, created


@contextlib.asynccontextmanager
async def _bare_query(lab, kind, count):
    async with lab.databases.copy(kind, nothing, 0) as db:
        with connect.connect(db, create=False) as database, database.for_operator() as connection:
            connection.exec_driver_sql(_BARE_TABLE.format(count=count))
            connection.exec_driver_sql("ANALYZE costs")

            async def query():
                return connection.exec_driver_sql(_BARE_QUERY).all()

            yield query
