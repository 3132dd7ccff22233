from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from runwatch.shared.errors import NotFound
from tests.kinds.calls import balance, claim, seconds, state
from tests.lifecycle import work as w
from tests.support.api import Api
from tests.support.servers import eventually

NOON = datetime(2020, 1, 1, 12, tzinfo=UTC)


def test_a_group_adds_up_its_kinds_and_a_cancel_takes_those_that_are_unfinished_now(api):
    api.Grant(points="10", request_id="payment")
    api.create("run", group_id="g")
    api.create("job", group_id="g", job={})
    api.create("task", group_id="g", generation={"image_count": 2, "points_per_image": "1.5"})
    api.create("outsider")
    api.report("run", w.spend("0.25"), w.SUCCEED)
    hour = w.up("2", at=NOON), {"machine_down": {"at": NOON + seconds(3600)}}
    token = claim(api, "job").claim_token
    api.report("job", *hour, claim_token=token)
    group = api.GetGroup(group_id="g").group
    assert dict(group.counts) == {"succeeded": 1, "starting": 1, "queued": 1}
    assert (group.total, group.cost_usd, group.net_charged_points) == (3, "2.250000", "3")

    group = api.CancelGroup(group_id="g", reason="wrong data").group
    assert dict(group.counts) == {"succeeded": 1, "starting": 1, "cancelled": 1}
    assert (group.done, group.net_charged_points, balance(api)[2]) == (False, "0", "10")
    assert api.report("job", w.CANCELLED, claim_token=token).cancel_detail.reason == "wrong data"
    assert api.GetGroup(group_id="g", wait_seconds=45).group.done
    assert state(api.get("outsider")) == state(api.create(group_id="g")) == "queued"
    assert not api.GetGroup(group_id="g").group.done


def test_a_group_with_no_members_is_not_found(api):
    for call in (api.GetGroup, api.CancelGroup):
        with pytest.raises(NotFound):
            call(group_id="g")


@pytest.mark.slow
def test_a_group_of_thousands_holds_up_no_writer_and_is_counted_once_for_a_wait(gated, workspace):
    with Api(gated.address, workspace) as api, ThreadPoolExecutor() as pool:
        ids = []
        for _ in range(3):
            ids += api.BatchCreate(specs=[{"group_id": "big"}] * 1000).ids

        assert dict(api.GetGroup(group_id="big").group.counts) == {"queued": 3000}

        counts_before = gated.passes("count") + 1
        waiting = pool.submit(api.GetGroup, group_id="big", wait_seconds=110, timeout=115)
        eventually(lambda: gated.passes("count") == counts_before)
        for id in ids[:50]:
            api.report(id, w.spend("0.000001"), w.SUCCEED)
        assert gated.passes("count") == counts_before

        cancelling = pool.submit(api.CancelGroup, group_id="big", timeout=115)
        written = []
        while not cancelling.done():
            written.append(api.create().revision)
        group = waiting.result().group
        assert group == cancelling.result().group
        assert dict(group.counts) == {"succeeded": 50, "cancelled": 2950}
        assert (group.done, group.total, group.cost_usd) == (True, 3000, "0.000050")
        assert gated.passes("count") == counts_before + 2

        first, last = (api.get(id).ended_revision for id in (ids[50], ids[-1]))
        assert sum(first < revision < last for revision in written) >= 5
