"""List in the order of endings."""

import random

import pytest

from runwatch import InvalidField
from runwatch_server.common.times import micros
from tests.lifecycle import work as w

ENDED = "LIST_ORDER_ENDED"


def pages(api, size, token="", **filter):
    while True:
        page = api.List(filter=filter, order=ENDED, page_size=size, page_token=token)
        yield from (operation.id for operation in page.operations)
        if not (token := page.next_page_token):
            return


def test_every_filter_is_paged_with_the_latest_ending_first(api):
    specs = [
        {"id": f"op{n}", "name": f"n{n % 7}", "group_id": f"g{n // 10}", "tags": {"t": str(n % 9)}}
        for n in range(40)
    ]
    api.BatchCreate(specs=specs)
    ids = random.Random(0).sample([spec["id"] for spec in specs[1:]], 36)
    for start in range(0, len(ids), 6):
        # The work in one batch ends at the same time.
        ending = w.FAIL if start % 12 else w.SUCCEED
        report = {"updates": [ending], "scope": {"workspace": api.workspace}}
        api.BatchReport(reports=[report | {"id": id} for id in ids[start : start + 6]])
    early, late = (api.get(ids[place]).ended_at for place in (6, 30))
    for filter in (
        {},
        {"states": ["STATE_FAILED", "STATE_QUEUED"]},
        {"names": ["n1"]},
        {"group_id": "g0"},
        {"tags": {"t": "2"}},
        {"ids": ["op0", *ids[:3]]},
        {"ended_after": early},
        {"ended_after": early, "ended_before": late, "kinds": ["KIND_RUN"]},
    ):
        finished = [one for one in api.list(**filter) if one.done]
        expected = [one.id for one in sorted(finished, key=lambda one: -micros(one.ended_at))]
        assert expected, filter
        assert list(pages(api, 2, **filter)) == list(pages(api, 100, **filter)) == expected, filter
    assert not list(pages(api, 2, done=False))

    before, first = list(pages(api, 100)), api.List(order=ENDED, page_size=1)
    api.report("op0", w.FAIL)
    assert list(pages(api, 100, first.next_page_token)) == before[1:]
    assert next(pages(api, 1)) == "op0"
    with pytest.raises(InvalidField, match="belongs to another request"):
        api.List(page_token=first.next_page_token)
    with pytest.raises(InvalidField, match=r"^order"):
        api.List(order=9)
