"""Work that needs several locks is not starved by work that takes them one at a time."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from runwatch.v1 import operation_pb2 as pb
from runwatch_server.common.times import SECOND
from runwatch_server.drivers import connect
from runwatch_server.kernel.writes.control import ApplyCommand
from runwatch_server.kernel.writes.maintenance import FireTimers
from runwatch_server.lifecycle import Cancel
from tests.lifecycle import work as w
from tests.lifecycle.clocked_store import ClockedStore, creating_write, key, reporting_write
from tests.limits.test_gates import finish, take
from tests.store.test_claim_queues import claiming, selecting
from tests.support.servers import eventually

pytestmark = pytest.mark.slow


def contend(api, **spec):
    """Returns the claims on x and y, for which `big` and 40 small jobs then wait."""
    api.BatchCreate(specs=[{"id": lock, "name": "small", "locks": [lock]} for lock in "xy"])
    held = take(api)
    api.create("big", **{"name": "big", "locks": ["x", "y"], "priority": 100} | spec)
    small = {"name": "small", "priority": -100}
    api.BatchCreate(specs=[small | {"id": f"s{n}", "locks": ["xy"[n % 2]]} for n in range(40)])
    return held


@pytest.mark.parametrize("order", ["xy", "yx"])
def test_it_gets_its_locks_as_they_come_free(api, order):
    held = contend(api)
    finish(api, held, order[0])
    assert take(api) == {}
    waiting = api.get("s0" if order[0] == "x" else "s1")
    assert waiting.blocker == pb.Blocker(lock=order[0], holder_id="big", kept=True)
    finish(api, held, order[1])
    held = take(api)
    assert list(held) == ["big"]
    finish(api, held, "big")
    assert list(take(api)) == ["s0", "s1"]


def test_a_waiting_claim_of_another_worker_keeps_them_too(api):
    held = contend(api)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(api.Claim, filter={"names": ["big"]}, wait_seconds=30)
        finish(api, held, "y")
        eventually(lambda: api.get("s1").blocker.kept)
        assert take(api, names=["small"]) == take(api, ids=["s1"]) == {}
        finish(api, held, "x")
        assert take(api, names=["small"]) == {}
    assert waiting.result().operation.id == "big"


def test_they_are_not_kept_against_earlier_or_higher_work(api):
    api.create("earlier", name="other", locks=["y"])
    api.report("earlier", {"requeue": {"next_attempt_at": {"seconds": 2**32}}})
    held = contend(api, priority=0)
    finish(api, held, "y")
    assert take(api) == {}
    api.BatchCreate(specs=[{"id": "later", "locks": ["y"]}, {"locks": ["y"], "priority": 1}])
    (higher,) = held = take(api)
    finish(api, held, higher)
    api.report("earlier", {"requeue": {}})
    assert list(take(api)) == ["earlier"]


@pytest.mark.parametrize("filter", [{}, {"names": ["small", "big"]}])
def test_a_paused_backlog_does_not_hide_it(api, filter):
    api.SetGroup(group_id="paused", limits={"paused": True})
    backlog = {"name": "big", "group_id": "paused", "locks": ["x", "y"], "priority": 100}
    held = contend(api, priority=50)
    api.BatchCreate(specs=[backlog] * 150)
    finish(api, held, "y")
    assert take(api, **filter) == {}


def test_a_holder_that_waits_for_a_kept_lock_is_let_through_at_ever_rarer_breaks(db):
    def passes(minute):
        store.now = w.BEGINNING + minute * 60 * SECOND
        store.run(FireTimers())
        store.run(creating_write({"id": f"inner{minute}", "locks": ["y"]}))
        claimed, _ = store.run(claiming(selecting()))
        store.run(ApplyCommand(key(f"inner{minute}"), Cancel()))
        for claim in claimed.claims:
            ending = {"updates": [w.CANCELLED], "claim_token": claim.claim_token}
            store.run(reporting_write(claim.operation.id, **ending))
        return bool(claimed.claims)

    with connect.connect(db, create=True) as database:
        connect.migrate(database)
        with closing(ClockedStore(database)) as store:
            store.run(creating_write({"id": "outer", "locks": ["x"]}, lease=3600 * SECOND))
            store.run(creating_write({"id": "both", "locks": ["x", "y"]}))
            assert [minute for minute in range(45) if passes(minute)] == [10, 20, 40]


def test_work_that_no_claim_asks_for_holds_up_nothing(api):
    held = contend(api, name="mistyped")
    finish(api, held, "x")
    assert list(take(api, names=["small", "big"])) == ["s0"]


@pytest.mark.parametrize(
    "set_aside",
    [
        lambda api: api.SetGroup(group_id="g", limits={"paused": True}),
        lambda api: api.report("big", {"requeue": {"next_attempt_at": {"seconds": 2**32}}}),
        lambda api: api.Cancel(id="big"),
    ],
)
def test_they_are_given_up_at_once_when_it_could_not_start_anyway(api, set_aside):
    held = contend(api, group_id="g")
    finish(api, held, "x")
    assert take(api) == {}
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(api.Claim, wait_seconds=10)
        set_aside(api)
    assert waiting.result().operation.id == "s0"
