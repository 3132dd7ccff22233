"""Accounts, their entries, refunds and debits. Points are conserved, also under races."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from decimal import Decimal

import pytest

from runwatch.shared.errors import InsufficientCredits, InvalidField, RequestIdReused, WrongState
from runwatch.v1.credit_service_pb2 import EntryKind
from runwatch.v1.event_pb2 import CAUSE_REFUND
from tests.kinds.calls import history
from tests.lifecycle import work as w

ADA = "auth0|123"
ORDER = {"image_count": 4, "points_per_image": "2.5"}


def statement(api, account=ADA, page_size=2):
    entries, token = [], ""
    while True:
        page = api.ListEntries(account=account, page_size=page_size, page_token=token)
        entries += page.entries
        if not (token := page.next_page_token):
            return entries[::-1]


def delivered(api, id="task"):
    api.create(id, account=ADA, generation=ORDER)
    return api.report(id, *(w.image(n, url="u") for n in range(3)), w.failed_image(3))


def test_a_customer_who_never_paid_gets_nothing_and_spends_no_one_elses_points(api):
    api.Grant(points="100", request_id="scope")
    api.Grant(points="100", account="other", request_id="other")
    assert api.GetBalance(account=ADA).balance.metered
    with pytest.raises(InsufficientCredits):
        api.create(account=ADA, generation=ORDER)
    api.Grant(points="10", account=ADA, request_id="ada")
    specs = [{"account": account, "generation": ORDER} for account in (ADA, "other", "")]
    ada, *_ = api.BatchCreate(specs=specs).ids
    assert api.get(ada).generation.credits_remaining == "0"
    assert [found.id for found in api.list(account=ADA)] == [ada]
    assert api.Claim(filter={"account": "other"}).operation.account == "other"
    first = api.ListBalances(page_size=2)
    rest = api.ListBalances(page_token=first.next_page_token)
    found = {one.account: one.remaining_points for one in (*first.balances, *rest.balances)}
    assert (found, rest.next_page_token) == ({"": "90", ADA: "0", "other": "90"}, "")
    with pytest.raises(RequestIdReused):
        api.Grant(points="10", account="other", request_id="ada")


def test_a_statement_tells_the_whole_story_and_adds_up(api):
    api.Grant(points="25", account=ADA, request_id="payment")
    ended = delivered(api).generation.settlement
    refund = {"id": "task", "points": "1.5", "reason": "blurry\0", "request_id": "ticket"}
    assert api.Refund(**refund) == (answer := api.Refund(**refund))
    api.Debit(account=ADA, points="4", reason="expired", request_id="expiry")
    assert [
        (EntryKind.Name(e.kind)[11:], e.points, e.remaining_points, e.operation_id, e.reason)
        for e in statement(api)
    ] == [
        ("GRANT", "25", "25", "", ""),
        ("CHARGE", "-10", "15", "task", ""),
        ("REFUND", "2.5", "17.5", "task", ""),
        ("REFUND", "1.5", "19", "task", "blurry\ufffd"),
        ("DEBIT", "-4", "15", "", "expired"),
    ]
    balance = api.GetBalance(account=ADA).balance
    assert (balance.granted_points, balance.net_charged_points) == ("25", "10")
    ended.refunded_later_points = "1.5"
    assert answer.operation.generation.settlement == ended
    last = history(api, "task")[-1]
    assert (last.cause, last.reason) == (CAUSE_REFUND, "blurry\0")


def test_no_more_is_refunded_or_debited_than_there_is(api):
    api.create("unmetered", generation=ORDER)
    api.Cancel(id="unmetered")
    api.Grant(points="25", account=ADA, request_id="payment")
    api.create("unfinished", account=ADA, generation=ORDER)
    for id in ("unmetered", "unfinished", api.create().id):
        with pytest.raises(WrongState):
            api.Refund(id=id, request_id="r")
    delivered(api)
    for fields in (
        {"points": "7.500001", "request_id": "r"},
        {"points": "0", "request_id": "r"},
        {},
    ):
        with pytest.raises(InvalidField):
            api.Refund(id="task", **fields)
    assert api.Refund(id="task", request_id="r").balance.remaining_points == "15"
    with pytest.raises(InvalidField, match="the 0 left"):
        api.Refund(id="task", request_id="again")
    with pytest.raises(InsufficientCredits):
        api.Debit(account=ADA, points="15.000001", request_id="d")


def test_racing_refunds_debits_and_charges_conserve_every_point(api):
    api.Grant(points="40", account=ADA, request_id="payment")
    delivered(api)
    calls = [
        lambda n: api.Refund(id="task", points="2", request_id=f"r{n}"),
        lambda n: api.Debit(account=ADA, points="3", request_id=f"d{n}"),
        lambda n: api.create(account=ADA, generation={"points_per_image": "1.7"}),
    ]

    def race(n):
        with suppress(InsufficientCredits, InvalidField):
            calls[n % 3](n // 6)

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(race, range(60)))
    remaining = Decimal(0)
    for entry in statement(api, page_size=0):
        remaining += Decimal(entry.points)
        assert remaining == Decimal(entry.remaining_points) >= 0
    assert Decimal(api.GetBalance(account=ADA).balance.remaining_points) == remaining
    assert api.get("task").generation.settlement.refunded_later_points == "6"


def test_added_spend_survives_a_change_of_worker_and_a_repeat_adds_nothing(api):
    token = api.Create(spec={"id": "op", "policy": {"max_attempts": 2}}, lease={}).claim_token
    for _ in range(2):
        api.report("op", {"spend": {"add_usd": "3"}}, claim_token=token, request_id="r")
    api.report("op", {"requeue": {}}, claim_token=token)
    token = api.Claim().claim_token
    found = api.report("op", {"spend": {"add_usd": "2"}}, w.spend("4"), w.RETRY, claim_token=token)
    assert (found.cost_usd, dict(found.spend_usd)) == ("5.000000", {"": "5.000000"})
    with pytest.raises(InvalidField, match="add_usd"):
        api.report("op", {"spend": {"add_usd": "1", "cost_usd": "1"}})


def test_tiny_prices_are_exact_in_an_operation_and_in_its_group(api):
    api.create("op")
    assert api.report("op", w.spend("0.00001876875", "llm")).spend_usd["llm"] == "0.00001876875"
    ids = api.BatchCreate(specs=[{"group_id": "g"}] * 100).ids
    scope = {"workspace": api.workspace}
    api.BatchReport(
        reports=[{"id": id, "scope": scope, "updates": [w.spend("4e-7")]} for id in ids]
    )
    assert api.GetGroup(group_id="g").group.cost_usd == "0.000040"
    assert api.GetUsage(filter={"group_id": "g"}).total.cost_usd == "0.000040"


def test_an_image_without_a_url_and_a_late_report_are_remarked_on(api):
    api.create("task", generation={"image_count": 2})
    assert "No URL was reported for image 0" in api.report("task", w.image(0)).generation.notice
    assert "already had a report" in api.Report(id="task", updates=[w.image(0, url="u")]).notice
    assert not api.report("task", w.renew(0)).generation.notice
    assert not api.Report(id="task", updates=[w.image(1, url="u")]).notice
    assert "had ended as succeeded" in api.Report(id="task", updates=[w.PROGRESS]).notice
