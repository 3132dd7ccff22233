"""Once: a repeated request_id has no second effect. Final: an operation ends once."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from runwatch.shared.errors import (
    AlreadyDone,
    CallError,
    ClaimLost,
    IdTaken,
    RequestIdReused,
    WrongState,
)
from tests.support.api import Api

RETRY = {"fail": {"code": "flaky", "retryable": True}}


def test_once_a_repeated_create_makes_one_operation(api):
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: api.Create(request_id="r", lease={}), range(8)))
    assert len({(answer.operation.id, answer.claim_token) for answer in answers}) == 1
    batches = [api.BatchCreate(specs=[{}, {}], request_id="b") for _ in range(2)]
    assert batches[0] == batches[1]
    assert len(api.list()) == 3


def test_once_a_repeated_report_uses_no_second_attempt(api):
    api.create("a", policy={"max_attempts": 5})
    first = api.report("a", RETRY, request_id="r")
    assert api.report("a", RETRY, request_id="r") == first
    assert first.attempt == 2


def test_once_a_claims_repeated_ending_is_recognised(api):
    token = api.Create(spec={"id": "a"}, lease={}).claim_token
    ending = {"spend": {"add_usd": "1"}}, {"succeed": {}}
    first = api.report("a", *ending, claim_token=token, request_id="r")
    assert (first.done, first.cost_usd) == (True, "1.000000")
    assert api.report("a", *ending, claim_token=token, request_id="r") == first
    with pytest.raises(RequestIdReused):
        api.report("a", ending[0], claim_token=token, request_id="r")
    with pytest.raises(AlreadyDone):
        api.report("a", *ending, claim_token=token, request_id="another")


def test_once_spend_that_ended_work_is_not_added_again_as_late_spend(api):
    spec = {"id": "a", "policy": {"budget_usd": "1"}}
    token = api.Create(spec=spec, lease={}).claim_token
    spend = {"spend": {"add_usd": "2"}}
    for request_id in ("ending", "late", "ending", "late"):
        last = api.report("a", spend, claim_token=token, request_id=request_id)
    assert (last.done, last.cost_usd, last.late_spend_usd) == (True, "2.000000", "2.000000")


def test_once_a_repeated_claim_gets_its_own_token_while_that_holds(api):
    api.BatchCreate(specs=[{}, {}])
    first = api.Claim(request_id="r")
    assert api.Claim(request_id="r", wait_seconds=5).claim_token == first.claim_token
    api.report(first.operation.id, {"requeue": {}}, claim_token=first.claim_token)
    with pytest.raises(ClaimLost):
        api.Claim(request_id="r")


def test_once_a_request_id_with_other_content_is_refused(api):
    api.Create(spec={"name": "x"}, request_id="r")
    with pytest.raises(RequestIdReused):
        api.Create(spec={"name": "y"}, request_id="r")
    with pytest.raises(RequestIdReused):
        api.Claim(request_id="r")
    assert len(api.list()) == 1


def test_a_request_id_is_free_after_a_refusal_and_in_another_scope(api):
    api.create("a", run={"approval": {"key": "k"}})
    with pytest.raises(WrongState):
        api.report("a", {"start": {}}, request_id="r")
    here = api.Create(request_id="r")
    there = api.Create(request_id="r", scope={"workspace": api.workspace, "environment": "test"})
    assert here.operation.id != there.operation.id


@pytest.mark.slow
def test_once_holds_across_a_crash(start_server, db):
    server = start_server(db=db)
    with Api(server.address) as api:
        first = api.Create(request_id="r")
        server.kill()
        server.start()
        assert api.Create(request_id="r") == first


def test_the_same_id_and_spec_again_is_the_same_operation(api):
    tags = {f"key{n}": "v" for n in range(20)}
    first = api.create("a", tags=tags)
    assert api.create("a", tags=dict(reversed(tags.items()))) == first
    with pytest.raises(IdTaken):
        api.create("a", name="other")
    with pytest.raises(IdTaken):
        api.BatchCreate(specs=[{"id": "b"}, {"id": "a"}])
    assert api.list() == [first]


def test_final_racing_endings_leave_one(api):
    ids = api.BatchCreate(specs=[{}] * 20).ids
    endings = [{"succeed": {}}, {"fail": {"code": "broken"}}, {"cancelled": {}}]

    def end(id, ending):
        try:
            return api.report(id, ending)
        except CallError as refusal:
            return refusal

    with ThreadPoolExecutor(6) as pool:
        races = {id: [pool.submit(end, id, ending) for ending in endings] for id in ids}
    for id, race in races.items():
        answers = [answer.result() for answer in race]
        (winner,) = [answer for answer in answers if not isinstance(answer, AlreadyDone)]
        assert api.Cancel(id=id).operation == winner
        assert [event.operation.done for event in api.ListEvents(id=id).events] == [False, True]
