import json

import pytest

from runwatch.shared.errors import InvalidField
from runwatch.v1 import generation_pb2 as pb
from tests.lifecycle import work as w
from tests.lifecycle.work import Work, changes_nothing, failed_image, image, moment


def books(settlement):
    status = pb.SettlementStatus.Name(settlement.status).removeprefix("SETTLEMENT_STATUS_")
    return status, settlement.refunded_points, settlement.net_charged_points


def delivery(message):
    return pb.DeliveryStatus.Name(message.delivery_status).removeprefix("DELIVERY_STATUS_")


ALL = [image(0), image(1), image(2)]
NONE = [failed_image(0), failed_image(1), failed_image(2)]
PART = "PARTIALLY_REFUNDED"


@pytest.mark.parametrize(
    ("updates", "state", "delivered", "settled"),
    [
        ([w.START], "running", "PENDING", ("PENDING", "0", "7.5")),
        (NONE[:1], "running", "PENDING", ("PENDING", "2.5", "5")),
        (ALL, "succeeded", "DELIVERED", ("CHARGED", "0", "7.5")),
        ([image(0, points="1"), *ALL[1:]], "succeeded", "DELIVERED", (PART, "1.5", "6")),
        ([image(0, points="0"), *NONE[1:]], "succeeded", "PARTIAL", ("REFUNDED", "7.5", "0")),
        ([*ALL[:2], NONE[2]], "succeeded", "PARTIAL", (PART, "2.5", "5")),
        (NONE, "failed", "UNDELIVERED", ("REFUNDED", "7.5", "0")),
        ([image(1), w.FAIL], "failed", "PARTIAL", (PART, "5", "2.5")),
        ([w.CANCELLED], "cancelled", "UNDELIVERED", ("REFUNDED", "7.5", "0")),
    ],
)
def test_what_is_not_delivered_is_refunded(updates, state, delivered, settled):
    work = Work("generation").report(*updates)
    task = work.op.generation
    assert (work.state, delivery(task), books(task.settlement)) == (state, delivered, settled)
    assert task.settlement.quoted_max_points == task.settlement.charged_points == "7.5"
    assert work.charged == float(settled[2]) * 10**6
    assert ("were delivered" in task.notice) == (delivered == "PARTIAL")


def test_an_unmetered_task_keeps_books_but_moves_no_balance():
    work = Work("generation", metered=False).report(image(0), w.FAIL)
    assert (work.op.generation.settlement.net_charged_points, work.charged) == ("2.5", 0)


def test_the_first_word_on_an_index_stands_across_attempts():
    work = Work("generation", max_attempts=2).report(image(0), failed_image(1), w.RETRY).wait(1)
    repeats = [image(0, points="1"), failed_image(0), image(1), failed_image(1)]
    assert changes_nothing(work, lambda: work.report(*repeats))
    assert work.report(image(2)).charged == 5_000_000


def test_images_still_pending_at_a_timer_fail_as_not_made():
    task = Work("generation", timeout=5).report(image(1)).wait(9).op.generation
    assert task.image_progress == pb.ImageProgress(total=3, ready=1, failed=2)
    assert [(f.index, f.failure.code, f.failure.retryable) for f in task.failed_images] == [
        (0, "not_made", False),
        (2, "not_made", False),
    ]
    assert books(task.failed_images[0].settlement) == ("REFUNDED", "2.5", "0")


@pytest.mark.parametrize("retryable", [True, False])
def test_a_task_with_no_image_is_retryable_if_each_failure_is_but_is_not_retried(retryable):
    work = Work("generation", max_attempts=3)
    work.report(failed_image(0, True), failed_image(1, True), failed_image(2, retryable))
    failure = work.op.failure
    assert (work.state, failure.code, failure.retryable) == (
        "failed",
        "all_images_failed",
        retryable,
    )


def test_images_keep_their_order_and_the_lowest_index_names_the_task():
    work = Work("generation").report(image(2))
    assert work.op.generation.generation_id == "op.2"
    task = work.report(image(1, generation_id="mine")).op.generation
    assert [(i.index, i.ref) for i in task.images] == [(2, "op.2"), (1, "op.1")]
    assert task.generation_id == "mine"


def test_a_receipt_says_what_was_delivered_and_for_how_much():
    task = Work("generation").report(image(1, sha256="ab", points="2.0"), image(0)).op.generation
    assert json.loads(task.images[0].receipt) == {
        "iat": moment(0).seconds,
        "workspace": "w",
        "environment": "e",
        "task_id": "op",
        "index": 1,
        "generation_id": "op.1",
        "points": "2",
        "sha256": "ab",
    }
    assert "sha256" not in json.loads(task.images[1].receipt)


def test_a_renewed_link_revives_an_image_unless_the_image_itself_has_expired():
    work = Work("generation", {"image_count": 2})
    work.report(image(0, link_expires_at=moment(10)), image(1, expires_at=moment(20)))

    def seen():
        task = work.op.generation
        assert [i.expired for i in task.images] == [delivery(i) == "EXPIRED" for i in task.images]
        return [delivery(message) for message in (*task.images, task)]

    work.wait(10)
    assert seen() == ["EXPIRED", "DELIVERED", "DELIVERED"]
    work.wait(10)
    assert seen() == ["EXPIRED", "EXPIRED", "EXPIRED"]
    work.report(w.renew(0, link_expires_at=moment(99)), w.renew(1))
    assert seen() == ["DELIVERED", "EXPIRED", "DELIVERED"]


def test_an_isolate_task_has_a_reference_that_follows_its_link():
    work = Work("generation", {"isolate": True}).report(image(0, url="a", ref="cut"))
    reference = work.report(w.renew(0, "b")).op.generation.isolated_reference
    assert reference == pb.IsolatedReference(ref="cut", url="b", generation_id="op.0")


@pytest.mark.parametrize(
    ("made", "differs"),
    [
        ({"mime_type": "IMAGE/PNG", "width": 64, "height": 32}, False),
        ({}, False),
        ({"mime_type": "image/webp"}, True),
        ({"width": 32}, True),
        ({"height": 64}, True),
    ],
)
def test_an_image_that_differs_from_the_contract_is_accepted_with_a_notice(made, differs):
    contract = {"mime_type": "image/png", "width": 64, "height": 32}
    work = Work("generation", {"output_contract": contract}).report(image(0, url="u", **made))
    assert (work.state, bool(work.op.generation.notice)) == ("succeeded", differs)


@pytest.mark.parametrize(
    ("update", "field"),
    [
        (image(3), "image.index"),
        (image(-1), "image.index"),
        (failed_image(3), "failed_image.index"),
        (w.renew(3), "renew_link.index"),
        (image(0, points="2.500001"), "image.points"),
    ],
)
def test_an_image_outside_the_order_is_refused(update, field):
    with pytest.raises(InvalidField) as refusal:
        Work("generation").report(update)
    assert refusal.value.field == f"updates[0].{field}"
