from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from runwatch.shared.errors import InvalidField
from runwatch.v1 import generation_pb2 as pb
from tests.kinds.calls import claim, state
from tests.lifecycle import work as w
from tests.lifecycle.work import failed_image, image
from tests.support.servers import eventually

PAST, FUTURE = datetime(2020, 1, 1, tzinfo=UTC), datetime(2100, 1, 1, tzinfo=UTC)


def indexes(page):
    return [image.index for image in page.images], [image.index for image in page.failed_images]


def test_images_arrive_by_index_with_progress_and_a_notice_of_what_is_missing(api):
    api.create("t", generation={"image_count": 3, "points_per_image": "2"})
    task = api.report("t", image(2, url="https://cdn.test/2")).generation
    assert task.image_progress == pb.ImageProgress(total=3, ready=1, pending=2)
    assert task.delivery_status == pb.DELIVERY_STATUS_PENDING
    api.report("t", failed_image(0), image(1, url="https://cdn.test/1"))

    operation = api.get("t")
    task = operation.generation
    assert (state(operation), indexes(task)) == ("succeeded", ([2, 1], [0]))
    assert (task.delivery_status, task.generation_id) == (pb.DELIVERY_STATUS_PARTIAL, "t.1")
    assert task.notice == "Only 2 of 3 images were delivered."
    assert task.failed_images[0].settlement.refunded_points == "2"


def test_an_expired_link_shows_in_every_read_until_it_is_renewed(api):
    api.create("t", generation={})
    token = claim(api, "t").claim_token
    api.report("t", image(0, url="old", link_expires_at=PAST), claim_token=token)

    def seen():
        task = api.get("t").generation
        assert api.list()[0].generation == task
        assert api.WaitImages(id="t").images == task.images
        return task.images[0].url, task.images[0].expired, task.delivery_status

    assert seen() == ("old", True, pb.DELIVERY_STATUS_EXPIRED)
    before = api.get("t")
    renewed = api.report("t", w.renew(0, "new", link_expires_at=FUTURE))
    assert seen() == ("new", False, pb.DELIVERY_STATUS_DELIVERED)
    assert renewed.revision > renewed.ended_revision == before.ended_revision
    assert renewed.generation.images[0].receipt == before.generation.images[0].receipt


def test_an_isolated_reference_leads_into_a_later_task_that_is_held_to_its_contract(api):
    api.create("cut", generation={"isolate": True})
    cutout = api.report("cut", image(0, url="https://cdn.test/cat")).generation.isolated_reference
    assert (cutout.ref, cutout.url) == ("cut.0", "https://cdn.test/cat")

    lineage = pb.Lineage(parent_id="cut", source_refs=[cutout.ref])
    api.create("scene", generation={"lineage": lineage, "output_contract": {"width": 1024}})
    task = api.report("scene", image(0, width=512)).generation
    assert (task.spec.lineage, task.HasField("isolated_reference")) == (lineage, False)
    assert "differs from the output contract in image 0" in task.notice


@pytest.mark.parametrize("page_size", [1, 7, 100])
def test_wait_images_pages_through_each_image_once_while_more_arrive(api, page_size):
    api.create("t", generation={"image_count": 100})
    updates = [image(n) if n % 3 else failed_image(n) for n in reversed(range(100))]
    pages, token = [], ""
    while token or not pages:
        if updates:
            api.report("t", *updates[:10])
            del updates[:10]
        pages.append(api.WaitImages(id="t", page_size=page_size, page_token=token))
        token = pages[-1].next_page_token
    task = api.get("t").generation
    assert [image for page in pages for image in page.images] == list(task.images)
    assert [image for page in pages for image in page.failed_images] == list(task.failed_images)
    assert all(0 < len(page.images) + len(page.failed_images) <= page_size for page in pages)
    assert (pages[-1].image_progress, pages[-1].settlement) == (
        task.image_progress,
        task.settlement,
    )


def test_wait_images_waits_for_the_next_image_and_ends_with_those_not_made(api, each_server):
    api.create("t", generation={"image_count": 3})
    empty = api.WaitImages(id="t")
    assert (indexes(empty), state(empty)) == (([], []), "queued")

    def next_page(page, *updates):
        with ThreadPoolExecutor() as pool:
            token = page.next_page_token
            waiting = pool.submit(api.WaitImages, id="t", wait_seconds=45, page_token=token)
            eventually(lambda: each_server.metric("runwatch_watchers"))
            for update in updates:
                api.report("t", update)
            return waiting.result()

    first = next_page(empty, w.PROGRESS, image(1))
    assert (indexes(first), state(first)) == (([1], []), "running")
    last = next_page(first, w.FAIL)
    assert (indexes(last), state(last), last.next_page_token) == (([], [0, 2]), "failed", "")
    assert {image.failure.code for image in last.failed_images} == {"not_made"}


def test_wait_images_refuses_another_kind_and_another_tasks_token(api):
    api.create("run")
    for id in ("a", "b"):
        api.create(id, generation={})
    with pytest.raises(InvalidField, match="has no images"):
        api.WaitImages(id="run")
    with pytest.raises(InvalidField, match="page_token"):
        api.WaitImages(id="b", page_token=api.WaitImages(id="a").next_page_token)
