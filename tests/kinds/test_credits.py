import contextlib
import random
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from runwatch.shared.errors import AlreadyDone, InsufficientCredits, RequestIdReused
from tests.kinds.calls import balance, claim, ended, history, seconds, state
from tests.lifecycle import work as w
from tests.lifecycle.work import failed_image, image

ORDER = {"image_count": 4, "points_per_image": "2.5"}
TWO_ATTEMPTS = {"max_attempts": 2, "retry_delay": seconds(0)}


def test_the_quote_is_charged_at_creation_and_what_is_not_delivered_is_refunded_once(api):
    api.Grant(points="100", request_id="payment")
    for _ in range(2):
        api.create("t", generation=ORDER)
        assert balance(api) == ("100", "10", "90")
    for update, remaining in [
        (image(0), "90"),
        (failed_image(1), "92.5"),
        (image(2, points="1.75"), "93.25"),
        (w.FAIL, "95.75"),
    ]:
        for _ in range(2):
            api.report("t", update)
            assert api.get("t").generation.credits_remaining == remaining
    books = api.get("t").generation.settlement
    assert (books.charged_points, books.refunded_points) == ("10", "5.75")
    assert balance(api) == ("100", books.net_charged_points, "95.75")


def test_a_payment_is_credited_once(api):
    for points in ("0.1", "0.10"):
        assert api.Grant(points=points, request_id="a").balance.granted_points == "0.1"
    with pytest.raises(RequestIdReused):
        api.Grant(points="5", request_id="a")
    assert api.Grant(points="0.2", request_id="b").balance.granted_points == "0.3"


def test_only_tasks_after_an_environments_first_grant_move_its_balance(api, workspace):
    assert not api.GetBalance().balance.metered
    api.create("early", generation=ORDER)
    assert not api.get("early").generation.credits_remaining
    assert api.Grant(points="10", request_id="payment").balance.metered
    api.Cancel(id="early")
    elsewhere = {"workspace": workspace, "environment": "staging"}
    api.Create(spec={"generation": ORDER}, scope=elsewhere)
    assert not api.GetBalance(scope=elsewhere).balance.metered
    assert balance(api) == ("10", "0", "10")


def test_too_few_credits_refuse_the_whole_batch_and_say_how_many_there_are(api):
    api.Grant(points="19.999999", request_id="payment")
    with pytest.raises(InsufficientCredits) as refusal:
        api.BatchCreate(specs=[{"generation": ORDER}] * 2)
    assert refusal.value.field == "specs[1].generation.points_per_image"
    assert {"quote": "20", "remaining": "19.999999"}.items() <= refusal.value.metadata.items()
    assert (api.list(), balance(api)[1]) == ([], "0")
    api.Grant(points="0.000001", request_id="rest")
    api.BatchCreate(specs=[{"generation": ORDER}] * 2)
    assert balance(api) == ("20", "20", "0")


def test_a_retry_charges_nothing_more_and_a_cancel_never_leads_to_one(api):
    api.Grant(points="20", request_id="payment")
    for id in ("retried", "cancelled"):
        api.create(id, generation=ORDER, policy=TWO_ATTEMPTS)
    api.report("retried", image(0), w.RETRY)
    api.report("retried", *map(image, range(4)))
    assert balance(api) == ("20", "20", "0")

    token = claim(api, "cancelled").claim_token
    api.Cancel(id="cancelled")
    task = api.report("cancelled", image(0), w.RETRY, claim_token=token)
    assert (state(task), task.attempt) == ("cancelled", 1)
    assert not api.Claim().claim_token
    assert balance(api) == ("20", "12.5", "7.5")


def test_conserved_racing_orders_cannot_spend_the_same_points(api):
    api.Grant(points="55", request_id="payment")

    def order(_):
        with contextlib.suppress(InsufficientCredits):
            return api.create(generation=ORDER).id

    with ThreadPoolExecutor(16) as pool:
        accepted = [id for id in pool.map(order, range(32)) if id]
    assert (len(accepted), balance(api)) == (5, ("55", "50", "5"))


@pytest.mark.slow
def test_conserved_while_images_failures_cancels_timers_and_grants_race(api):
    dice, ids = random.Random(3), [f"t{number}" for number in range(40)]
    api.Grant(points="400", request_id="first")

    def report(id, update):
        with contextlib.suppress(AlreadyDone):
            api.report(id, update)

    def check_balance():
        granted, charged, remaining = map(Decimal, balance(api))
        assert granted == charged + remaining >= charged >= 0

    with ThreadPoolExecutor(16) as pool:
        racing = []
        for id in ids:
            limits = {"timeout": seconds(dice.uniform(0.01, 0.5)), "cancel_grace": seconds(0.01)}
            api.create(id, generation=ORDER, policy=TWO_ATTEMPTS | limits)
            updates = [w.RETRY, *(image(n, points="1.000001") for n in range(4))]
            updates += [*map(image, range(4)), *map(failed_image, range(4))]
            calls = [lambda id=id, update=update: report(id, update) for update in updates]
            calls += [check_balance, lambda id=id: api.Cancel(id=id)]
            calls += [lambda id=id: api.Grant(points="0.5", request_id=id)] * 2
            dice.shuffle(calls)
            racing += map(pool.submit, calls)
        for call in racing:
            call.result()

    paid = 0
    for id in ids:
        task = ended(api, id).generation
        delivered = sum(Decimal(image.points) for image in task.images)
        assert Decimal(task.settlement.net_charged_points) == delivered
        assert sorted(image.index for image in (*task.images, *task.failed_images)) == [0, 1, 2, 3]
        assert sum(event.operation.done for event in history(api, id)) == 1
        paid += delivered
    assert 0 < paid < 400
    assert tuple(map(Decimal, balance(api))) == (420, paid, 420 - paid)
