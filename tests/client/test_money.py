"""Accounts, statements, refunds and usage reports."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

import runwatch
from runwatch._calls import pages
from tests.support.altered import tuned

CUSTOMER = "auth0|123"


@pytest.fixture
def task(rw):
    rw.grant(25, account=CUSTOMER)
    rw.create_generation(id="task", account=CUSTOMER, points_per_image="2.5")
    rw.reporter("task").image(0, "https://cdn.example/0.png")
    return "task"


def test_each_move_counts_once_and_is_in_the_statement(rw, task, monkeypatch):
    monkeypatch.setattr(pages, "_PAGE_SIZE", 2)
    for _ in range(2):
        rw.refund(task, 1, reason="blurry", request_id="ticket")
        rw.debit("0.5", account=CUSTOMER, reason="fee", request_id="fee")
    assert rw.refund(task).generation.settlement.refunded_later_points == Decimal("2.5")
    moves = [(one.kind, str(one.points), one.reason) for one in rw.statement(account=CUSTOMER)]
    assert moves == [
        ("refund", "1.5", ""),
        ("debit", "-0.5", "fee"),
        ("refund", "1", "blurry"),
        ("charge", "-2.5", ""),
        ("grant", "25", ""),
    ]
    assert list(rw.balances()) == [rw.balance(account=CUSTOMER)]
    assert rw.balance(account=CUSTOMER).remaining_points == Decimal("24.5")
    assert not rw.balance().metered


@pytest.mark.parametrize("blank", ["", " ", 0])
def test_a_blank_amount_does_not_refund_everything(rw, task, blank):
    with pytest.raises(runwatch.InvalidField, match="points"):
        rw.refund(task, blank)
    assert rw.balance(account=CUSTOMER).remaining_points == Decimal("22.5")


def test_reads_select_by_account(rw, task):
    rw.cancel(rw.create_run(account="another").id)
    assert [found.id for found in rw.list(account=CUSTOMER)] == [task]
    assert [found.id for found in rw.as_completed(account=CUSTOMER)] == [task]
    assert [event.operation.id for event in rw.watch(account=CUSTOMER, done=True, timeout=0)] == [
        task
    ]
    assert rw.usage(account=CUSTOMER).total.net_charged_points == Decimal("2.5")
    assert rw.usage(account="another").total.operations == rw.usage(ids=[]).total.operations == 0


def test_a_date_begins_in_the_reports_zone(rw):
    began = datetime(2025, 3, 1, 18, tzinfo=UTC)
    job = rw.reporter(rw.create_job().id)
    job.machine_up(cost_per_hour=2, at=began)
    job.machine_down(at=began + timedelta(hours=2))
    (row,) = rw.usage(start=date(2025, 3, 2), by="day", time_zone="asia/kolkata").rows
    assert (row.keys, row.cost_usd, row.operations) == ({"day": "2025-03-02"}, 3, 1)
    assert rw.usage(end=began + timedelta(hours=1), time_zone="Asia/Kolkata").total.cost_usd == 2


@pytest.mark.parametrize(
    ("asked", "field"),
    [
        ({"start": "2025-03-01"}, "start"),
        ({"start": date(2025, 3, 1), "time_zone": "../etc"}, "time_zone"),
        ({"time_zone": "Mars"}, "time_zone"),
        ({"by": ["day", "team"]}, "group_by[1]"),
    ],
)
def test_a_bad_question_names_its_argument(rw, asked, field):
    with pytest.raises(runwatch.InvalidField) as refusal:
        rw.usage(**asked)
    assert refusal.value.field == field


def test_an_adjustment_stands_beside_the_cost_and_counts_in_usage(rw):
    rw.reporter(rw.create_run(id="r").id).add_spend(Decimal("0.00001876875"), key="llm")
    for _ in range(2):
        run = rw.adjust("r", "-1", request_id="note")
    assert (run.spend_usd, run.adjustment_usd) == ({"llm": Decimal("0.00001876875")}, -1)
    assert rw.usage().total.cost_usd == Decimal("-0.999981")


@pytest.mark.slow
def test_a_report_that_takes_several_pages_comes_whole(start_server):
    server = start_server(command=tuned(usage_page_bytes=1))
    with runwatch.Client(server.address) as rw:
        for name in "abc":
            rw.reporter(rw.create_run(name).id).add_spend(1)
        report = rw.usage(by="name")
    assert ([row.keys["name"] for row in report.rows], report.total.cost_usd) == (list("abc"), 3)


def test_prices_are_set_listed_charged_and_removed(rw, monkeypatch):
    monkeypatch.setattr(pages, "_PAGE_SIZE", 1)
    free = rw.set_price("sdxl", points_per_image=0)
    flux = rw.set_price("flux", points_per_image=Decimal("2.50"))
    assert (flux.name, flux.points_per_image, free.points_per_image) == ("flux", 2.5, 0)
    assert list(rw.prices()) == [flux, free]
    rw.grant(5)
    assert rw.create_generation("flux").generation.spec.points_per_image == 2.5
    assert rw.set_price("flux", clear=" Points_per_image").points_per_image is None
    assert list(rw.prices()) == [free]
    assert rw.create_generation("flux").generation.spec.points_per_image == 0


def test_a_price_is_removed_only_on_purpose(rw):
    price = rw.set_price("flux", points_per_image=1)
    for arguments, problem in [
        ({}, "points_per_image is required"),
        ({"clear": []}, "points_per_image is required"),
        ({"points_per_image": " "}, "points_per_image is empty"),
        ({"clear": "price"}, "only points_per_image can be cleared"),
        ({"points_per_image": 0, "clear": "points_per_image"}, "keep one"),
    ]:
        with pytest.raises(runwatch.InvalidField, match=problem):
            rw.set_price("flux", **arguments)
    with pytest.raises(runwatch.InvalidField, match="name is empty"):
        rw.set_price(" ", points_per_image=1)
    assert list(rw.prices()) == [price]


def test_an_accounts_limit_is_set_listed_named_by_its_blocker_and_cleared(rw, monkeypatch):
    def limits(accounts):
        return [(one.name, one.active, one.max_parallel, one.has_own_limit) for one in accounts]

    monkeypatch.setattr(pages, "_PAGE_SIZE", 1)
    assert limits(rw.accounts("*")) == [("*", 0, None, False)]
    rw.set_account("*", max_parallel=1)
    assert rw.set_account("paused", max_parallel=0).max_parallel == 0
    rw.reporter(rw.create_run(account=CUSTOMER).id).start()
    blocker = rw.get(rw.create_run(account=CUSTOMER).id).blocker
    assert (blocker.account, blocker.active, blocker.max_parallel) == (CUSTOMER, 1, 1)
    assert limits(rw.accounts()) == [(CUSTOMER, 1, 1, False), ("paused", 0, 0, True)]
    assert limits(rw.accounts(["new", "*"])) == [("new", 0, 1, False), ("*", 0, 1, True)]
    assert limits([rw.set_account("paused", clear="max_parallel")]) == [("paused", 0, 1, False)]
    with pytest.raises(runwatch.InvalidField, match="account is empty"):
        rw.set_account("", max_parallel=1)
