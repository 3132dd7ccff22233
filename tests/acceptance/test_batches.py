"""BatchGet and BatchClaim answer as their single forms do, and are cut by bytes."""

import pytest

from runwatch.shared.errors import ClaimLost
from tests.lifecycle import work as w

LARGE = {"input": {"string_value": "x" * 900_000}}


def test_a_batch_get_gives_what_get_would_in_the_order_asked(api):
    api.Grant(points="5", request_id="r")
    api.create("a", input={"bool_value": True})
    api.create("b", generation={})
    found = api.BatchGet(ids=["b", "none", "a", "b"])
    assert list(found.operations) == [api.get("b"), api.get("a")]
    assert (found.missing_ids, found.unread_ids) == (["none"], [])


@pytest.mark.slow
def test_what_does_not_fit_is_left_for_the_next_call(api):
    ids = [id for _ in range(3) for id in api.BatchCreate(specs=[LARGE] * 2).ids]
    found = api.BatchGet(ids=ids)
    assert 0 < len(found.operations) < 6
    assert [*(operation.id for operation in found.operations), *found.unread_ids] == ids
    claims = api.BatchClaim(max_count=6).claims
    assert 0 < len(claims) < 6
    assert claims[0].operation.input == found.operations[0].input
    assert len(api.list(states=["STATE_QUEUED"])) == 6 - len(claims)


def test_a_batch_claim_does_not_wait_to_fill_and_a_repeat_gets_what_still_holds(api):
    ids = api.BatchCreate(specs=[{"input": {"number_value": n}} for n in range(3)]).ids
    first, *rest = claims = api.BatchClaim(max_count=9, wait_seconds=50, request_id="r").claims
    assert [(c.operation.id, c.operation.input.number_value) for c in claims] == [
        (id, n) for n, id in enumerate(ids)
    ]
    api.create("later")
    api.report(ids[0], w.SUCCEED, claim_token=first.claim_token)
    assert list(api.BatchClaim(max_count=2, request_id="r").claims) == rest
    for claim in rest:
        api.report(claim.operation.id, w.SUCCEED, claim_token=claim.claim_token)
    with pytest.raises(ClaimLost):
        api.BatchClaim(request_id="r")
