"""Accounts take turns, and none runs more than its limit."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from runwatch.shared.errors import InvalidField
from runwatch.v1 import operation_pb2 as pb
from tests.lifecycle import work as w
from tests.support.api import Api
from tests.support.servers import eventually


def order(api, account, count, **spec):
    """The ids are the account's name, or "p" for none, and a number."""
    first = len(api.list(account=account)) if account else 0
    ids = [f"{account or 'p'}{first + number}" for number in range(count)]
    api.BatchCreate(specs=[{"id": id, "account": account, **spec} for id in ids])


def take(api, count=100, **filter):
    claims = api.BatchClaim(filter=filter, max_count=count).claims
    return {claim.operation.id: claim.claim_token for claim in claims}


def one_by_one(api, count, **filter):
    return [api.Claim(filter=filter).operation.id for _ in range(count)]


def active(api):
    return {account.name: account.active for account in api.ListAccounts().accounts}


@pytest.mark.parametrize("claim", [one_by_one, take])
def test_a_late_order_does_not_wait_behind_a_large_one(api, claim):
    order(api, "a", 60)
    order(api, "", 2)
    order(api, "b", 1)
    order(api, "c", 1, priority=-1)
    assert list(claim(api, 7)) == ["a0", "p0", "b0", "a1", "p1", "a2", "a3"]


def test_an_idle_account_saves_no_turns_and_a_claim_by_id_takes_none(api):
    order(api, "a", 20)
    one_by_one(api, 10)
    order(api, "b", 6)
    assert list(take(api, ids=["b3", "b4", "b5"])) == ["b3", "b4", "b5"]
    assert one_by_one(api, 5) == ["a10", "b0", "a11", "b1", "a12"]


@pytest.mark.parametrize("scarce", [{"locks": ["gpu"]}, {"tags": {"on": "gpu"}}], ids=str)
def test_work_that_no_rival_could_have_had_takes_no_turn(api, scarce):
    order(api, "b", 9, **scarce)
    order(api, "a", 1, **scarce)
    order(api, "a", 9, tags={"on": "cpu"})
    token = api.Claim().claim_token
    assert list(take(api, 2, **({} if "locks" in scarce else {"tags": {"on": "cpu"}}))) == [
        "a1",
        "a2",
    ]
    api.report("b0", w.SUCCEED, claim_token=token)
    assert one_by_one(api, 1) == ["a0"]


@pytest.mark.parametrize(("a_has_cpu_work", "gpu_order"), [(True, "bbbb"), (False, "baba")])
def test_a_scarce_worker_goes_to_the_account_that_was_served_less(api, a_has_cpu_work, gpu_order):
    gpu, cpu = {"tags": {"on": "gpu"}}, {"tags": {"on": "cpu"}}
    order(api, "b", 9, **gpu)
    order(api, "a", 9, **gpu)
    if a_has_cpu_work:
        order(api, "a", 9, **cpu)
    order(api, "c", 9, **cpu)
    served = ""
    for _ in range(4):
        served += one_by_one(api, 1, **gpu)[0][0]
        take(api, 2, **cpu)
    assert served == gpu_order
    assert active(api)["a"] == active(api)["b"]
    assert "a" in {id[0] for id in one_by_one(api, 2, **gpu)}


def test_a_worker_of_several_names_serves_each_account(api):
    order(api, "a", 60, name="flux")
    order(api, "b", 1, name="sketch")
    assert one_by_one(api, 3, names=["flux", "sketch"]) == ["a0", "b0", "a1"]


def test_work_with_no_account_stays_oldest_first_across_names(api):
    for number, name in enumerate("xxyxy"):
        api.create(f"p{number}", name=name)
    order(api, "a", 9, name="x")
    plain = [id for id in one_by_one(api, 10) if id.startswith("p")]
    assert plain == ["p0", "p1", "p2", "p3", "p4"]


def test_the_default_limit_is_for_each_account_and_not_for_work_without_one(api):
    for account in ("a", "b", ""):
        order(api, account, 4)
    api.SetAccount(account="*", max_parallel=1)
    assert api.SetAccount(account="b", max_parallel=2).account.has_own_limit
    held = take(api)
    assert sorted(held) == ["a0", "b0", "b1", "p0", "p1", "p2", "p3"]
    assert active(api) == {"a": 1, "b": 2}
    waiting = api.get("b2")
    assert waiting.queue_reason == pb.QUEUE_REASON_MAX_PARALLEL
    assert waiting.blocker == pb.Blocker(active=2, max_parallel=2, account="b")
    assert not take(api, ids=["b2"])
    api.report("b0", w.CANCELLED, claim_token=held["b0"])
    assert list(take(api)) == ["b2"]
    cleared = api.SetAccount(account="b", clear=[" Max_Parallel"]).account
    assert (cleared.max_parallel, cleared.has_own_limit, cleared.active) == (1, False, 2)


@pytest.mark.parametrize("filter", [{}, {"ids": ["a1"]}], ids=["any", "by id"])
@pytest.mark.parametrize("freed_by", ["an ending", "its limit", "the default"])
def test_a_waiting_claim_is_woken_by_a_free_slot(api, each_server, filter, freed_by):
    api.SetAccount(account="*", max_parallel=1)
    order(api, "a", 2)
    held, before = take(api), each_server.metric("runwatch_watchers")
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(api.Claim, filter=filter, wait_seconds=50, timeout=55)
        eventually(lambda: each_server.metric("runwatch_watchers") > before)
        if freed_by == "an ending":
            api.report("a0", w.CANCELLED, claim_token=held["a0"])
        else:
            api.SetAccount(account="a" if freed_by == "its limit" else "*", max_parallel=2)
        assert waiting.result(10).operation.id == "a1"


def test_a_parent_takes_no_slot_while_work_below_it_is_unfinished(api):
    api.SetAccount(account="a", max_parallel=1)
    api.create("parent", account="a")
    held = take(api)
    api.create("child", parent_id="parent")
    assert active(api) == {"a": 0}
    held |= take(api)
    api.create("grandchild", parent_id="child")
    held |= take(api)
    api.report("child", w.SUCCEED, claim_token=held["child"])
    assert active(api) == {"a": 1}
    api.report("grandchild", w.SUCCEED, claim_token=held["grandchild"])
    api.create("next", account="a")
    assert (active(api), take(api)) == ({"a": 1}, {})
    api.report("parent", w.SUCCEED, claim_token=held["parent"])
    assert list(take(api)) == ["next"]


def test_accounts_are_listed_in_pages_even_one_that_is_named_like_the_default(api):
    api.SetAccount(account="*", max_parallel=5)
    for name in "abc":
        api.SetAccount(account=name, max_parallel=0)
    first = api.ListAccounts(page_size=2)
    second = api.ListAccounts(page_size=2, page_token=first.next_page_token)
    assert [one.name for one in (*first.accounts, *second.accounts)] == list("abc")
    assert (second.next_page_token, second.default_max_parallel) == ("", 5)
    api.Create(spec={"account": "*"}, lease={})
    assert active(api)["*"] == 1


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"max_parallel": 1}, "account"),
        ({"account": "a", "max_parallel": -1}, "max_parallel"),
        ({"account": "a", "clear": ["budget"]}, "clear[0]"),
        ({"account": "a", "max_parallel": 1, "clear": ["max_parallel"]}, "clear[0]"),
    ],
)
def test_a_bad_limit_is_refused(api, fields, field):
    with pytest.raises(InvalidField) as refusal:
        api.SetAccount(**fields)
    assert refusal.value.field == field


def test_an_erased_account_loses_its_limit_with_its_name(api):
    api.SetAccount(account="a", max_parallel=3)
    api.create("work", account="a")
    assert api.Purge(filter={"account": "a"}).unfinished
    assert active(api) == {"a": 0}
    api.Cancel(id="work")
    api.Purge(filter={"account": "a"})
    assert active(api) == {}


@pytest.mark.slow
def test_replicas_share_the_turns_and_the_limits(postgres, start_server):
    db = postgres.create_database()
    with Api(start_server(db=db).address) as one, Api(start_server(db=db).address) as two:
        one.SetAccount(account="*", max_parallel=5)
        for account in "abc":
            order(two, account, 9)
        first = [api.Claim().operation.id for api in (one, two) * 3]
        assert first == ["a0", "b0", "c0", "a1", "b1", "c1"]
        with ThreadPoolExecutor(8) as pool:
            claimed = list(pool.map(lambda api: api.Claim(), (one, two) * 10))
        assert sum(bool(claim.claim_token) for claim in claimed) == 9
        assert active(one) == dict.fromkeys("abc", 5)
