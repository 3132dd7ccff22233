"""Bad money and bad updates are refused with the field named, and nothing changes."""

import pytest

from runwatch.shared.errors import InvalidField, LimitExceeded
from tests.kinds.calls import balance
from tests.lifecycle import work as w

BAD_AMOUNTS = {
    "-1": InvalidField,
    "NaN": InvalidField,
    "Infinity": InvalidField,
    "0.0000000000000000001": InvalidField,
    "1000000000": LimitExceeded,
}
AMOUNTS = {
    "points": lambda api, amount: api.Grant(points=amount, request_id="second"),
    "spec.policy.budget_usd": lambda api, amount: api.create(policy={"budget_usd": amount}),
    "spec.generation.points_per_image": lambda api, amount: api.create(
        generation={"points_per_image": amount}
    ),
    "spec.generation.estimated_max_points": lambda api, amount: api.create(
        generation={"estimated_max_points": amount}
    ),
    "updates[1].spend.cost_usd": lambda api, amount: api.report("run", w.START, w.spend(amount)),
    "updates[1].machine_up.cost_per_hour": lambda api, amount: api.report(
        "job", w.START, w.up(amount)
    ),
    "updates[1].image.points": lambda api, amount: api.report(
        "task", w.failed_image(1), w.image(0, points=amount)
    ),
}


@pytest.fixture
def refused(api):
    api.Grant(points="10", request_id="first")
    task = {"id": "task", "generation": {"image_count": 3, "points_per_image": "2"}}
    api.BatchCreate(specs=[{"id": "run"}, {"id": "job", "job": {}}, task])
    before = api.list(), balance(api)

    def check(error, field, call, *arguments, **options):
        with pytest.raises(error) as refusal:
            call(*arguments, **options)
        assert refusal.value.field == field
        assert field in refusal.value.message
        assert (api.list(), balance(api)) == before

    return check


@pytest.mark.parametrize("field", AMOUNTS)
def test_negative_non_finite_over_precise_and_oversized_money(api, refused, field):
    for amount, error in BAD_AMOUNTS.items():
        refused(error, field, AMOUNTS[field], api, amount)
    if "points" in field:
        refused(InvalidField, field, AMOUNTS[field], api, "0.0000001")


def test_an_index_out_of_range_a_dear_image_and_an_update_for_another_kind(api, refused):
    for id, update, field in [
        ("task", w.image(3), "image.index"),
        ("task", w.failed_image(-1), "failed_image.index"),
        ("task", w.image(0, points="2.000001"), "image.points"),
        ("task", w.SUCCEED, "succeed"),
        ("job", w.ask(), "request_approval"),
        ("run", w.exit_with(0), "exit"),
    ]:
        refused(InvalidField, f"updates[1].{field}", api.report, id, w.spend("1"), update)


def test_an_oversized_spec_is_named_by_its_place_in_the_batch(api, refused):
    wordy = {"run": {"approval": {"key": "pay", "prompt": "x" * 2**20}}}
    refused(LimitExceeded, "specs[1].run.approval", api.BatchCreate, specs=[{}, wordy])
