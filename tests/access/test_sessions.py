"""A session's id is of no use to a token for other scopes, and outlasts a change of token."""

import contextlib
import secrets

import pytest

from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.worker_service_pb2 import Notice
from tests.support.api import Api

pytestmark = pytest.mark.slow

EVERYWHERE = {"workspace": "*", "environment": "*"}


@pytest.fixture
def session():
    return secrets.token_hex(16)


@pytest.fixture
def connect(guarded):
    with contextlib.ExitStack() as stack:
        yield lambda *scopes: stack.enter_context(Api(guarded.address, "", guarded.issue(*scopes)))


@pytest.fixture
def owner(connect, workspace):
    return connect([workspace], ["main"])


@pytest.fixture(params=["workspace", "environment"])
def stranger(request, connect, workspace):
    if request.param == "workspace":
        return connect([f"{workspace}-other"], ["main"])
    return connect([workspace], ["other"])


def claim(api, session, call, worker="ours", seconds=600):
    id = api.create().id
    lease = {"worker": worker, "duration": {"seconds": seconds}}
    claimed = api.Claim(lease=lease, session={"id": session, "call": call, "places": 2})
    return id, claimed.claim_token


def listed(api, **fields):
    return [worker for worker in api.ListWorkers(**fields).workers if worker.places]


def test_isolated_a_stranger_changes_nothing_in_a_session(owner, stranger, session):
    _, token = claim(owner, session, 1)
    before = owner.list(), listed(owner)
    assert len(before[1]) == 1

    claim(stranger, session, 1, "theirs")
    tokens = {"claim_tokens": [token], "left_tokens": [token]}
    state = {"settled_call": 9, "waiting": 1, "draining": True, "gone": True}
    assert stranger.RenewSession(session_id=session, **tokens, **state).lost_tokens == [token]

    assert (owner.list(), listed(owner)) == before
    assert claim(owner, session, 2)[1]


def test_isolated_a_stranger_learns_nothing_of_a_session(owner, stranger, session):
    id, token = claim(owner, session, 1)
    owner.RenewSession(session_id=session, claim_tokens=[token], settled_call=5)
    assert not listed(stranger, scope=EVERYWHERE)
    own_id, own_token = claim(stranger, session, 1, "theirs")
    assert [(worker.name, worker.active) for worker in listed(stranger)] == [("theirs", 1)]

    with stranger.OpenSession(session_id=session, claim_tokens=[token]) as stream:
        assert next(stream).notices == [Notice(claim_token=token, lost=True)]
        owner.Cancel(id=id)
        stranger.Cancel(id=own_id)
        assert [notice.claim_token for notice in next(stream).notices] == [own_token]


def test_isolated_a_strangers_stream_keeps_no_lease(owner, connect, workspace, session):
    with connect([f"{workspace}-other"]).OpenSession(session_id=session) as stream:
        next(stream)
        id, _ = claim(owner, session, 1, seconds=1)
        assert owner.get(id, wait_seconds=20).failure.code == "worker_lost"


def test_a_new_token_for_the_same_scopes_takes_the_session_over(owner, connect, workspace, session):
    (held, token), (lost, _) = claim(owner, session, 1), claim(owner, session, 2)
    successor = connect([workspace], ["main"], ["work"])
    successor.RenewSession(session_id=session, claim_tokens=[token], settled_call=2)
    assert owner.get(lost).state == pb.STATE_QUEUED
    with successor.OpenSession(session_id=session) as stream:
        next(stream)
        owner.Cancel(id=held)
        assert next(stream).notices[0].operation.cancel_requested
