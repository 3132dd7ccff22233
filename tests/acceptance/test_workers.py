"""Who is listed as a worker, and the work that none of them would take."""

import secrets

import pytest

from runwatch.v1 import operation_pb2 as pb
from tests.support.api import Api


@pytest.fixture
def api(db, start_server):
    """On a shared server, another test's worker might claim in every workspace."""
    with Api(start_server(db=db).address, "team") as api:
        yield api


def listed(api, **fields):
    return {worker.name: worker for worker in api.ListWorkers(**fields).workers}


def ask(api, name="w", **fields):
    return api.Claim(lease={"worker": name}, **fields)


def no_worker(api, id):
    assert api.get(id).blocker == api.BatchGet(ids=[id]).operations[0].blocker
    return api.get(id).blocker.no_worker


def test_a_plain_caller_is_listed_from_its_first_claim(api):
    assert not listed(api)
    ask(api, filter={"names": ["train"]})
    (worker,) = listed(api).values()
    assert (worker.name, worker.places, worker.active) == ("w", 0, 0)
    assert worker.filter.names == ["train"]
    assert worker.scope.workspace == api.workspace

    api.create("a", name="train")
    token = ask(api, filter={"names": ["train"]}).claim_token
    api.Heartbeat(claim_tokens=[token])
    busy = listed(api)["w"]
    assert (busy.active, busy.started_at) == (1, worker.started_at)
    assert busy.last_heard_at == api.get("a").holder.last_heard_at

    api.report("a", {"succeed": {}}, claim_token=token)
    assert listed(api)["w"].active == 0


def test_a_session_is_listed_until_it_has_gone(api):
    id = secrets.token_hex(16)
    api.BatchCreate(specs=[{}] * 3)
    api.BatchClaim(lease={"worker": "w"}, session={"id": id, "places": 4}, max_count=3)
    api.RenewSession(session_id=id, waiting=2, draining=True)
    worker = listed(api)["w"]
    assert (worker.places, worker.active, worker.waiting, worker.draining) == (4, 3, 2, True)
    assert worker.HasField("filter")

    api.RenewSession(session_id=id, gone=True)
    assert not listed(api)


def test_one_that_does_only_its_own_work_is_listed_while_it_has_some(api):
    token = api.Create(spec={"id": "a"}, lease={"worker": "w"}).claim_token
    assert not listed(api)["w"].HasField("filter")
    api.create("b")
    assert no_worker(api, "b")
    api.report("a", {"succeed": {}}, claim_token=token)
    assert not listed(api)


def test_claims_by_one_id_after_another_are_one_worker(api):
    for id in "abc":
        api.create(id)
        ask(api, filter={"ids": [id]})
    (worker,) = api.ListWorkers().workers
    assert (worker.active, worker.filter.ids) == (3, ["c"])


def test_workers_come_in_pages_by_name(api):
    for name in "dbeac":
        ask(api, name)
    names, token = [], ""
    for _ in range(3):
        page = api.ListWorkers(page_size=2, page_token=token)
        names, token = [*names, *(worker.name for worker in page.workers)], page.next_page_token
    assert (names, token) == ([*"abcde"], "")


def test_a_worker_is_seen_only_where_it_claims(api):
    ask(api, "here")
    ask(api, "anywhere", scope={"workspace": api.workspace, "environment": "*"})
    staging = {"workspace": api.workspace, "environment": "staging"}
    assert listed(api).keys() == {"here", "anywhere"}
    assert listed(api, scope=staging).keys() == {"anywhere"}
    assert listed(api, scope=staging | {"environment": "*"}).keys() == {"here", "anywhere"}
    assert not listed(api, scope={"workspace": "other", "environment": "*"})


@pytest.mark.parametrize(
    ("filter", "takes"),
    [
        ({}, True),
        ({"names": ["train", "trian"], "kinds": ["KIND_JOB"], "tags": {"gpu": "a100"}}, True),
        ({"group_id": "sweep", "roots_only": True, "states": ["STATE_QUEUED"]}, True),
        ({"names": ["train"]}, False),
        ({"kinds": ["KIND_RUN"]}, False),
        ({"tags": {"gpu": "h100"}}, False),
        ({"group_id": "other"}, False),
        ({"account": "someone"}, False),
    ],
)
@pytest.mark.slow
def test_work_says_when_no_worker_would_take_it(api, filter, takes):
    ask(api, filter=filter)
    api.create("a", name="trian", job={}, group_id="sweep", tags={"gpu": "a100"})
    assert no_worker(api, "a") != takes
    assert not api.list()[0].HasField("blocker")


def test_a_draining_worker_takes_nothing(api):
    id = secrets.token_hex(16)
    ask(api, session={"id": id, "places": 1}, filter={"names": ["a"]})
    api.create("a", name="a")
    assert not no_worker(api, "a")
    api.RenewSession(session_id=id, draining=True)
    assert no_worker(api, "a")


def test_the_one_worker_among_many_is_found(api):
    for number in range(30):
        ask(api, f"w{number}", filter={"names": [f"n{number}"]})
    for number in range(31):
        api.create(f"n{number}", name=f"n{number}")
    assert [number for number in range(31) if no_worker(api, f"n{number}")] == [30]


def test_work_that_could_not_be_claimed_anyway_lacks_no_worker(api):
    api.SetGroup(group_id="g", limits={"paused": True})
    api.create("blocked", group_id="g")
    api.create("delayed")
    api.report("delayed", {"requeue": {"next_attempt_at": {"seconds": 2**33}}})
    api.create("celery", tags={"runwatch.scheduler": "celery"})
    assert not any(no_worker(api, id) for id in ("blocked", "delayed", "celery"))
    assert api.get("blocked").queue_reason == pb.QUEUE_REASON_MAX_PARALLEL


@pytest.mark.parametrize("way", ["it leaves", "another attaches"])
def test_a_claim_that_is_handed_on_no_longer_keeps_its_scheduler_listed(api, way):
    api.create("a")
    scheduler, agent = ({"id": secrets.token_hex(16)} for _ in range(2))
    token = ask(api, session=scheduler).claim_token
    if way == "it leaves":
        api.RenewSession(session_id=scheduler["id"], left_tokens=[token])
    else:
        api.Claim(claim_token=token, session=agent)
    api.Heartbeat(claim_tokens=[token])

    by_filter = {worker.HasField("filter"): worker for worker in api.ListWorkers().workers}
    assert (by_filter[True].active, by_filter[False].active) == (0, 1)
    assert by_filter[True].last_heard_at == by_filter[True].started_at


def test_a_parent_is_silent_only_from_the_last_ending_below_it(api):
    api.Create(spec={"id": "parent"}, lease={})
    api.create("child", parent_id="parent")
    ended = api.report("child", {"succeed": {}})
    assert api.get("parent").last_active_at == ended.ended_at
