"""Usage puts each cost on the day on which it accrued, and adds up however it is grouped."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from random import Random
from zoneinfo import ZoneInfo

import pytest

from runwatch.shared.errors import InvalidField, LimitExceeded
from runwatch_server import lifecycle
from runwatch_server.common.access import SERVER
from runwatch_server.common.selection import Selection
from runwatch_server.common.times import DAY, HOUR, LATEST, SECOND
from runwatch_server.drivers import connect
from runwatch_server.features.credits.writes import Correct
from runwatch_server.features.usage import index
from runwatch_server.features.usage.calendar import Calendar
from runwatch_server.features.usage.report import Period, UsageReport, read_overview
from runwatch_server.kernel.idempotency import RequestId
from runwatch_server.kernel.writes.maintenance import ForgetOperations
from tests.lifecycle import work as w
from tests.lifecycle.clocked_store import SCOPE, ClockedStore, creating_write, key, reporting_write
from tests.lifecycle.model import shown

QUARTER = HOUR // 4


def rent(api, id, start, hours, rate="1", **spec):
    up_at = datetime.fromisoformat(start)
    api.create(id, job={}, **spec)
    down = {"machine_down": {"at": up_at + timedelta(hours=hours)}}
    api.report(id, w.up(rate, at=up_at), down, w.exit_with(0))


def table(api, *group_by, **fields):
    rows = api.GetUsage(group_by=group_by, **fields).rows
    return {tuple(row.keys[word] for word in group_by): Decimal(row.cost_usd) for row in rows}


@pytest.mark.parametrize(
    ("zone", "start", "hours", "by_day"),
    [
        ("", "2026-01-31T22:00Z", 5, {"01-31": 2, "02-01": 3}),
        ("UTC", "2026-01-31T22:00Z", 2, {"01-31": 2}),
        (" asia/kolkata ", "2026-01-31T18:00Z", 1, {"01-31": 0.5, "02-01": 0.5}),
        ("Asia/Kathmandu", "2026-01-31T18:00Z", 1, {"01-31": 0.25, "02-01": 0.75}),
        ("Europe/Paris", "2026-03-28T22:00Z", 25, {"03-28": 1, "03-29": 23, "03-30": 1}),
        ("America/New York", "2026-11-01T04:00Z", 26, {"11-01": 25, "11-02": 1}),
        ("America/Santiago", "2026-09-06T03:00Z", 2, {"09-05": 1, "09-06": 1}),
        ("America/Santiago", "2026-04-05T02:00Z", 3, {"04-04": 2, "04-05": 1}),
    ],
)
def test_a_machine_counts_on_each_local_day_that_it_ran(api, zone, start, hours, by_day):
    rent(api, "job", start, hours)
    found = table(api, "day", time_zone=zone)
    assert found == {(f"2026-{day}",): Decimal(cost) for day, cost in by_day.items()}
    months = api.GetUsage(group_by=["month"], time_zone=zone)
    assert [row.operations for row in months.rows] == [1] * len({day[:2] for day in by_day})
    assert (months.total.operations, Decimal(months.total.cost_usd)) == (1, hours)


def test_every_key_and_filter(api):
    odd = 'te"am\\ü.x'
    rent(api, "a", "2026-01-01T00:00Z", 1, name="train", group_id="g", tags={odd: "=1+1"})
    api.Grant(points="9", account="ada", request_id="r")
    api.create("b", name="flux", account="ada", generation={"points_per_image": "4"})
    api.report("b", w.spend("2", "gpu"), w.image(0, points="3"))
    api.Refund(id="b", points="1", request_id="s")
    assert api.Adjust(id="a", usd="-1.25", request_id="t").operation.adjustment_usd == "-1.250000"
    words = ["name", "kind", "group", "account", "workspace", f"tag:{odd}"]
    assert table(api, *words) == {
        ("train", "job", "g", "", api.workspace, "=1+1"): Decimal("-0.25"),
        ("flux", "generation", "", "ada", api.workspace, ""): 2,
    }
    assert table(api, "spend_key") == {("",): Decimal("-0.25"), ("gpu",): 2}
    assert api.GetUsage().total.net_charged_points == "2"
    assert table(api, end=datetime(2026, 1, 1, 0, 30, tzinfo=UTC)) == {(): Decimal("0.5")}
    for filter in ({"tags": {odd: "=1+1"}}, {"ids": ["a"]}, {"kinds": [2]}, {"group_id": "g"}):
        assert table(api, "name", filter=filter) == {("train",): Decimal("-0.25")}
    assert table(api, "name", filter={"account": "ada", "done": True}) == {("flux",): 2}
    assert list(api.GetUsage(group_by=[" Name", "TAG: x", "name"]).rows[0].keys) in (
        ["name", "tag:x"],
        ["tag:x", "name"],
    )
    assert api.get("a").cost_usd == "1.000000"


@pytest.mark.slow
def test_bad_requests_are_refused_by_field_and_a_long_report_is_paged(api):
    rent(api, "ancient", "1700-01-01T00:00Z", 24 * 110_000, name="n" * 99)
    for fields, refusal, field in [
        ({"group_by": ["colour"]}, InvalidField, "group_by[0]"),
        ({"group_by": ["tag:"]}, InvalidField, "group_by[0]"),
        ({"time_zone": "../etc/passwd"}, InvalidField, "time_zone"),
        ({"start": {"seconds": 2}, "end": {"seconds": 1}}, InvalidField, "end"),
        ({"group_by": ["day"]}, LimitExceeded, "group_by"),
    ]:
        with pytest.raises(refusal) as refused:
            api.GetUsage(**fields)
        assert refused.value.field == field
    asked = {"group_by": ["day", "name"], "end": datetime(1770, 1, 1, tzinfo=UTC)}
    first = api.GetUsage(**asked)
    rest = api.GetUsage(**asked, page_token=first.next_page_token)
    days = [row.keys["day"] for row in (*first.rows, *rest.rows)]
    assert (len(days), days, rest.next_page_token) == (25_567, sorted(set(days)), "")


@pytest.mark.slow
@pytest.mark.parametrize("zone", ["Europe/Paris", "Australia/Lord_Howe"])
@pytest.mark.parametrize("stepped", [False, True])
def test_random_work_agrees_with_a_model_in_exact_fractions(db, zone, stepped, monkeypatch):
    """The model knows each quarter of an hour's cost, and asks only datetime about days."""
    monkeypatch.setattr(index, "WINDOW", 7)
    with connect.connect(db, create=True) as database:
        connect.migrate(database)
    store, chance, costs, rates = ClockedStore(database), Random(zone), [], {}
    store.now = int(datetime(2027, 3, 25, tzinfo=UTC).timestamp()) * SECOND
    for step in range(300):
        id, amount = f"op{step // 5}", f"{chance.randrange(10**19) / Decimal(10**18):f}"
        store.run(creating_write({"id": id, "job": {}, "tags": {"team": id[-1]}}))
        update = chance.choice(
            [w.up(amount, str(step)), w.DOWN, {"spend": {"add_usd": amount}}, None]
        )
        if update is None:
            adjust = lifecycle.Adjust(-int(Decimal(amount) * 10**18))
            store.run(Correct(key(id), adjust, SERVER, RequestId(b"%d" % step, b"")))
        else:
            store.run(reporting_write(id, updates=[update]))
        if update is None or "spend" in update:
            costs.append((id, store.clock.wall, Fraction(amount) * (1 if update else -1)))
        else:
            rates[id] = Fraction(amount) if "machine_up" in update else 0
            costs += [(id, store.clock.wall, 0)] if "machine_up" in update else []
        if step % 5 == 4 and step % 100 != 99:
            store.run(reporting_write(id, updates=[w.exit_with(0)]))
            rates.pop(id, None)
        for _ in range(chance.choice([0, 1, 1, 12])):
            costs += [(id, store.clock.wall, rate / 4) for id, rate in rates.items() if rate]
            store.now += QUARTER
            if stepped and chance.random() < 0.03:
                store.now -= 1
                store.step_clock(chance.choice([-1, 1]) * chance.choice([1, 12, 100]) * QUARTER)
    store.run(ForgetOperations(DAY))

    def day(at):
        return datetime.fromtimestamp(at // SECOND, ZoneInfo(zone)).date().isoformat()

    wall = store.clock.wall
    for start, end in ((0, LATEST), (wall - 700 * QUARTER, wall - 99 * QUARTER)):
        within = [(id, at, cost) for id, at, cost in costs if start <= at < end]
        period = Period(start, end, Calendar(zone, ""))
        for words in (["day", "tag:team"], ["month"], [], ["spend_key", "day"]):
            sums, operations = Counter(), set()
            for id, at, cost in within:
                values = {"day": day(at), "month": day(at)[:7], "tag:team": id[-1], "spend_key": ""}
                sums[keys := tuple(values[word] for word in words)] += cost
                operations.add((keys, id))
            report = UsageReport(Selection(*map(frozenset, SCOPE)), period, words, store.now)
            while not store.read(report.step):
                pass
            exact = {keys: Fraction(found[0], 10**18 * HOUR) for keys, found in report.sums.items()}
            assert exact == dict(sums)
            assert {keys: found[2] for keys, found in report.sums.items()} == Counter(
                keys for keys, _ in operations
            )
            assert report.row(None).operations == len({id for id, _, _ in within})
    since = wall - 500 * QUARTER
    overview = store.read(read_overview, SCOPE, since, store.clock)
    store.close()
    assert overview.cost_usd == shown(sum(cost for _, at, cost in costs if at >= since))
    assert Fraction(overview.cost_per_hour) == sum(rates.values())


def test_a_report_after_an_adjustment_does_not_inherit_its_reason(api):
    api.create("a")
    api.report("a", w.START)
    api.Adjust(id="a", usd="1", reason="never booted", request_id="x")
    api.report("a", w.PROGRESS)
    assert [event.reason for event in api.ListEvents(id="a").events] == ["", "", "never booted", ""]
