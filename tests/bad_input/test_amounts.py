"""Money and points: what is read as meant, and what is refused with its field named."""

from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runwatch.shared import money
from runwatch.shared.errors import InsufficientCredits, InvalidField, LimitExceeded
from tests.bad_input import wire
from tests.bad_input.situations import KINDS, image

BAD = {
    InvalidField: [
        "-1",
        "-1e-9",
        "NaN",
        "Infinity",
        "1,5",
        "1,250.50",
        "$1",
        "1_0",
        "٣",
        "1\0",
        " ",
    ],
    LimitExceeded: ["1000000000", "1e9", "1e999", "1" * 100_000],
}


def spend(api, text):
    return api.report("job", {"spend": {"cost_usd": text}}).cost_usd


def rate(api, text):
    machine = {"machine_up": {"cost_per_hour": text}}
    return api.report("job", machine, {"machine_down": {}}).job.cost_per_hour


def budget(api, text):
    return api.create(policy={"budget_usd": text}).policy.budget_usd


def price(api, text):
    return api.create(generation={"points_per_image": text}).generation.spec.points_per_image


def estimate(api, text):
    return api.create(
        generation={"estimated_max_points": text}
    ).generation.spec.estimated_max_points


def charge(api, text):
    return api.report("task", image(0, points=text)).generation.images[0].points


def grant(api, text):
    return api.Grant(points=text, request_id="a").balance.granted_points


MOST_DOLLARS, MOST_POINTS = "999999999.999999999999999999", "999999999.999999"
FIELDS = [
    ("updates[0].spend.cost_usd", spend, MOST_DOLLARS, "1000000000.000000"),
    ("updates[0].machine_up.cost_per_hour", rate, MOST_DOLLARS, MOST_DOLLARS),
    ("spec.policy.budget_usd", budget, MOST_DOLLARS, MOST_DOLLARS),
    ("spec.generation.points_per_image", price, MOST_POINTS, MOST_POINTS),
    ("spec.generation.estimated_max_points", estimate, MOST_POINTS, MOST_POINTS),
    ("updates[0].image.points", charge, MOST_POINTS, MOST_POINTS),
    ("points", grant, MOST_POINTS, MOST_POINTS),
]


@pytest.mark.slow
@pytest.mark.parametrize(("field", "send", "most", "shown"), FIELDS, ids=[f[0] for f in FIELDS])
def test_every_amount_is_exact_up_to_its_limit_and_refused_beyond(api, field, send, most, shown):
    api.create("job", job={})
    api.create("task", generation={"points_per_image": MOST_POINTS})
    with wire.refused(api, InvalidField, field):
        send(api, most + "1")
    for error, texts in BAD.items():
        for text in texts:
            with wire.refused(api, error, field):
                send(api, text)
    assert send(api, most) == shown


@pytest.mark.parametrize("text", ["1.5", " 1.5\r\n", "+1.5", "01.50", "1.5000000000000", "15E-1"])
def test_other_spellings_give_the_same_amount(text):
    assert money.parse(text, 6, "points") == 1_500_000


@given(st.integers(0, 10**27 - 1), st.integers(0, 10**15 - 1))
def test_what_is_written_reads_back_the_same(amount, millionths):
    dollars, points = money.write_dollars(amount), money.write_points(millionths)
    assert money.parse(dollars, 18, "") == money.read_dollars(dollars) == amount
    assert money.parse(points, 6, "") == money.read_points(points) == millionths


@given(st.text("0123456789.eE+- ", max_size=12) | st.text("19._,e\0\u00a0٣²", max_size=70))
def test_any_text_is_refused_or_read_exactly(text):
    try:
        millionths = money.parse(text, 6, "points")
    except (InvalidField, LimitExceeded):
        return
    assert Decimal(text) == Decimal(f"{millionths}e-6")


def test_the_whole_quote_stays_below_the_ceiling(api):
    with wire.refused(api, LimitExceeded, "spec.generation.points_per_image"):
        api.create(generation={"image_count": 100, "points_per_image": "10000000"})
    task = api.create(generation={"image_count": 100, "points_per_image": "9999999.999999"})
    assert task.generation.settlement.charged_points == "999999999.9999"


def test_an_image_dearer_than_its_quote_is_refused_with_its_whole_report(api):
    api.Grant(points="6", request_id="a")
    api.create("a", **KINDS["generation"])
    with wire.refused(api, InvalidField, "updates[1].image.points"):
        api.report("a", image(0, points="1"), image(1, points="2.000001"))
    assert api.report("a", image(1, points="2")).generation.images[0].points == "2"


def test_too_few_credits_refuse_the_whole_batch(api):
    api.Grant(points="11.999999", request_id="a")
    field = "specs[1].generation.points_per_image"
    with wire.refused(api, InsufficientCredits, field) as caught:
        api.BatchCreate(specs=[KINDS["generation"]] * 2)
    assert caught.value.metadata == {"quote": "12", "remaining": "11.999999"}
    api.Grant(points="0.000001", request_id="b")
    api.BatchCreate(specs=[KINDS["generation"]] * 2)
    assert api.GetBalance().balance.remaining_points == "0"
