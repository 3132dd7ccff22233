"""A session's own calls, without the Python client."""

import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

from runwatch.shared.errors import ClaimLost, InvalidField, NotFound, WrongState
from runwatch.v1 import operation_pb2 as pb
from tests.support.altered import tuned
from tests.support.api import Api
from tests.support.servers import eventually

SECOND = {"seconds": 1}


@pytest.fixture
def session():
    return secrets.token_hex(16)


def claim(api, session, call=0, **fields):
    return api.Claim(session={"id": session, "call": call}, **fields)


def next_notice(stream):
    return stream.until(lambda response: response.notices)[-1].notices[0]


def test_the_stream_brings_the_news_of_a_claim(api, session):
    api.create("a", policy={"budget_usd": "1"})
    token = claim(api, session).claim_token
    with api.OpenSession(session_id=session) as stream:
        assert not next(stream).notices
        api.report("a", {"progress": {"current": 1}}, claim_token=token)
        api.report("a", {"request_approval": {"key": "k"}}, claim_token=token)
        assert next_notice(stream).operation.state == pb.STATE_AWAITING_APPROVAL
        api.Decide(id="a", key="k", decision="DECISION_APPROVED")
        decided = next_notice(stream)
        assert (decided.claim_token, decided.lost) == (token, False)
        assert decided.operation.run.approvals[0].decision

        api.Cancel(id="a")
        cancelled = next_notice(stream)
        assert cancelled.operation.cancel_requested
        assert not cancelled.lost

        api.report("a", {"fail": {"code": "preempted"}}, force=True, attempt=1)
        ended = next_notice(stream)
        assert ended.lost
        assert ended.operation.state == pb.STATE_CANCELLED


def test_a_stream_begins_with_each_claim_that_it_names(api, session):
    api.BatchCreate(specs=[{"id": f"n{number}"} for number in range(250)])
    claims = api.BatchClaim(session={"id": session}, max_count=250).claims
    tokens = [one.claim_token for one in claims]
    api.Cancel(id="n7")
    notices = {}
    with api.OpenSession(session_id=session, claim_tokens=[*tokens, "made up"]) as stream:
        while len(notices) < 251:
            notices |= {notice.claim_token: notice for notice in next(stream).notices}

    assert [token for token, notice in notices.items() if notice.lost] == ["made up"]
    assert [n.operation.id for n in notices.values() if n.operation.cancel_requested] == ["n7"]


def test_a_claim_that_never_arrived_costs_no_attempt(api, session):
    for id in ("arrived", "lost", "under-way"):
        api.create(id)
    arrived, lost, _ = (claim(api, session, call).claim_token for call in (1, 2, 3))

    api.RenewSession(session_id=session, claim_tokens=[arrived], settled_call=2)

    states = {one.id: (one.state, one.attempt) for one in api.list()}
    running, queued = (pb.STATE_RUNNING, 1), (pb.STATE_QUEUED, 1)
    assert states == {"arrived": running, "lost": queued, "under-way": running}
    assert api.RenewSession(session_id=session, claim_tokens=[lost]).lost_tokens == [lost]


def test_more_claims_than_one_commit_takes_are_handed_back(api, session):
    api.BatchCreate(specs=[{}] * 450)
    assert len(api.BatchClaim(session={"id": session, "call": 1}, max_count=450).claims) == 450
    api.RenewSession(session_id=session, settled_call=1)
    assert {one.state for one in api.list()} == {pb.STATE_QUEUED}


@pytest.mark.parametrize("sign", ["renewal", "report", "leaving"])
def test_a_claim_that_has_arrived_is_never_handed_back(api, session, sign):
    api.create("a")
    token = claim(api, session, 1).claim_token
    if sign == "report":
        api.report("a", {"start": {}}, claim_token=token)
    else:
        field = "claim_tokens" if sign == "renewal" else "left_tokens"
        api.RenewSession(session_id=session, **{field: [token]})

    api.RenewSession(session_id=session, settled_call=1)

    assert api.get("a").state == pb.STATE_RUNNING


def test_work_whose_claims_never_arrive_does_not_circle_for_ever(api, session):
    api.create("a")
    for call in range(1, 5):
        assert claim(api, session, call).claim_token
        api.RenewSession(session_id=session, settled_call=call)
    assert api.get("a").failure.code == "worker_lost"


def test_a_settled_call_claims_nothing(api, session):
    api.RenewSession(session_id=session, settled_call=3)
    api.create("a")
    with pytest.raises(WrongState, match="settled"):
        claim(api, session, 3)
    with pytest.raises(WrongState, match="settled"):
        api.Create(spec={"id": "b"}, lease={}, session={"id": session, "call": 3})
    assert [one.id for one in api.list()] == ["a"]
    assert claim(api, session, 4).claim_token


def test_a_repeat_of_a_settled_call_is_still_recognised(api, session):
    api.BatchCreate(specs=[{}] * 2)
    arrived, _ = (claim(api, session, call, request_id=f"{call}").claim_token for call in (1, 2))
    api.RenewSession(session_id=session, claim_tokens=[arrived], settled_call=2)
    assert claim(api, session, 1, request_id="1").claim_token == arrived
    with pytest.raises(ClaimLost):
        claim(api, session, 2, request_id="2")


def test_a_claim_that_is_handed_on_changes_its_session(api, session):
    api.create("a")
    token, other = claim(api, session).claim_token, secrets.token_hex(16)
    claim(api, other, claim_token=token)
    # The first holder's word comes late, and must not take the claim from the second.
    api.RenewSession(session_id=session, left_tokens=[token])
    with api.OpenSession(session_id=other) as stream:
        next(stream)
        api.Cancel(id="a")
        assert next_notice(stream).claim_token == token


@pytest.mark.slow
def test_an_open_stream_keeps_leases_but_only_for_so_long(db, start_server, session):
    server = start_server(db=db, command=tuned(silent_session_seconds=3))
    with Api(server.address) as api, api.OpenSession(session_id=session) as stream:
        next(stream)
        tokens = {}
        for id in ("silent", "left", "outside"):
            api.create(id)
            inside = {} if id == "outside" else {"session": {"id": session}}
            tokens[id] = api.Claim(lease={"duration": SECOND}, **inside).claim_token
        api.RenewSession(session_id=session, left_tokens=[tokens["left"]])

        def lasted(id):
            ended = api.get(id, wait_seconds=30)
            assert ended.failure.code == "worker_lost"
            return (ended.ended_at.ToDatetime() - ended.started_at.ToDatetime()).total_seconds()

        assert [lasted(id) for id in ("outside", "left", "silent")] == [1, 1, 4]
        assert next_notice(stream).lost


@pytest.mark.slow
def test_leases_run_out_once_the_stream_has_ended(api, session):
    api.create("a")
    with api.OpenSession(session_id=session) as stream:
        next(stream)
        first = claim(api, session, lease={"duration": SECOND}).operation.holder
        eventually(lambda: api.get("a").holder.expires_at.seconds > first.expires_at.seconds + 1)
        assert api.get("a").holder.last_heard_at == first.last_heard_at
    assert api.get("a", wait_seconds=30).failure.code == "worker_lost"


@pytest.mark.parametrize("id", ["", "short", "with a space in the middle"])
def test_a_session_needs_a_good_id(api, id):
    with pytest.raises(InvalidField, match=r"session\.id"):
        api.Claim(session={"id": id})
    with pytest.raises(InvalidField, match="session_id"):
        api.RenewSession(session_id=id)
    with pytest.raises(InvalidField, match="session_id"):
        next(api.OpenSession(session_id=id))


class TestWaitingForATurn:
    @pytest.fixture
    def waiting(self, api):
        api.SetGroup(group_id="g", limits={"max_parallel": 1, "budget_usd": "1"})
        self.first = api.Create(spec={"id": "first", "group_id": "g"}, lease={}).claim_token
        api.Create(spec={"id": "second", "group_id": "g"}, lease={"duration": {"seconds": 600}})
        asking = {"filter": {"ids": ["second"]}, "while_reason": "QUEUE_REASON_MAX_PARALLEL"}
        with ThreadPoolExecutor() as pool:
            yield pool.submit(api.Claim, **asking, wait_seconds=120, timeout=200)

    def test_a_cancel_ends_it(self, api, waiting):
        api.Cancel(id="second")
        answer = waiting.result(20)
        assert (answer.claim_token, answer.operation.state) == ("", pb.STATE_CANCELLED)

    def test_a_reached_budget_ends_it(self, api, waiting):
        api.report("first", {"spend": {"cost_usd": "2"}}, claim_token=self.first)
        assert waiting.result(20).operation.queue_reason == pb.QUEUE_REASON_BUDGET

    def test_a_limit_that_follows_a_delay_ends_it(self, api):
        spec = {
            "id": "a",
            "group_id": "g",
            "policy": {"max_attempts": 2, "retry_delay": {"nanos": 300_000_000}},
        }
        token = api.Create(spec=spec, lease={}).claim_token
        api.SetGroup(group_id="g", limits={"paused": True})
        api.report("a", {"fail": {"code": "x", "retryable": True}}, claim_token=token)
        asking = {"filter": {"ids": ["a"]}, "while_reason": "QUEUE_REASON_RETRY"}
        answer = api.Claim(**asking, wait_seconds=120, timeout=20)
        assert answer.operation.queue_reason == pb.QUEUE_REASON_MAX_PARALLEL

    def test_it_needs_one_operation(self, api):
        with pytest.raises(InvalidField, match="exactly one id"):
            api.Claim(while_reason=0)
        with pytest.raises(NotFound):
            api.Claim(filter={"ids": ["missing"]}, while_reason=0, wait_seconds=20)
