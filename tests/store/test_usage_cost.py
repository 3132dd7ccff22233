"""A usage report costs what its period holds, whatever came before and after it."""

import pytest

from runwatch_server.common.selection import Scope, Selection
from runwatch_server.common.times import DAY, HOUR, LATEST, SECOND
from runwatch_server.features.purge.erased_labels import read_erased
from runwatch_server.features.usage.calendar import Calendar
from runwatch_server.features.usage.report import Period, UsageReport
from tests.store.transactions import steps

pytestmark = pytest.mark.slow

HOME = Scope("w", "e")
ROWS = 100_000
# Half of the rows are of a day, and half of the day after the next. Some last a minute.
FILL = f"""
    INSERT INTO usage (
        seq, workspace, environment, id, name, group_id, account, kind, state, first_at, last_at,
        cost_high, cost_middle, cost_low, points, tags, anchor, radius
    )
    WITH RECURSIVE numbers (n) AS (
        SELECT CAST(1 AS BIGINT) UNION ALL SELECT n + 1 FROM numbers WHERE n < {ROWS}
    ), times (n, at, long) AS (
        SELECT n, {DAY} * (100 + n / {ROWS // 2 + 1} * 2) + n * {SECOND // 2}, n - n / 2 * 2
        FROM numbers
    )
    SELECT n, 'w', 'e', '', '', '', '', 1, 5, at, at + long * {60 * SECOND}, 0, 0, 0, 1, '{{}}', at,
        long * 3
    FROM times
"""


@pytest.fixture(scope="module")
def session(lasting_session):
    lasting_session.send(FILL)
    lasting_session.sync()
    return lasting_session


def report(start, end):
    def work(tx):
        period = Period(start, end, Calendar("", ""))
        made = UsageReport(Selection.of_group(HOME, ""), period, ["day"], 200 * DAY)
        while not made.step(tx.session):
            pass
        work.points = made.total[1]

    return work


@pytest.mark.parametrize(
    "period", [(0, 99 * DAY), (101 * DAY, 101 * DAY + 20 * HOUR), (103 * DAY, LATEST)]
)
def test_an_empty_period_passes_over_nothing(session, period):
    assert steps(session, work := report(*period)) < 2000
    assert work.points == 0


def test_a_short_period_passes_over_its_own_rows_and_their_neighbours(session):
    start = 100 * DAY + HOUR + 1
    assert steps(session, work := report(start, start + 10 * 60 * SECOND)) < 3 * ROWS
    assert work.points > 1000


def test_erased_rows_are_found_by_an_index(session):
    assert steps(session, lambda tx: read_erased(tx.session, HOME, 0)) < 100
