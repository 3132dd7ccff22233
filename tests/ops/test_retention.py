"""Old events, finished operations and request ids are forgotten beside live traffic."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from runwatch import Client, NotFound, RevisionCompacted
from runwatch_server.kernel.writes.maintenance import STEP
from tests.lifecycle import work as w
from tests.support.databases import change, count
from tests.support.proxy import Proxy
from tests.support.servers import eventually

pytestmark = pytest.mark.slow


def test_what_is_old_goes_and_what_is_live_stays(db, start_server, connect):
    server = start_server("--keep-events", "0.4s", "--keep-operations", "0.4s", db=db)
    api = connect(server)
    api.Grant(points="10", request_id="payment")
    task = api.create(generation={"image_count": 1, "points_per_image": "3"})
    api.report(task.id, {"image": {"index": 0}})
    spec = {"group_id": "old", "tags": {"a": "b"}, "input": {"number_value": 1}}
    api.BatchCreate(specs=[spec] * (2 * STEP + 1), request_id="batch")
    assert api.CancelGroup(group_id="old").group.total == 2 * STEP + 1
    live = api.Create(spec={"id": "live"}, request_id="recent").operation

    steps = iter(range(1, 10**6))

    def only_live_is_left():
        api.report("live", {"progress": {"message": str(next(steps))}})
        return count(db, "operations") == 1

    eventually(only_live_is_left)
    eventually(lambda: count(db, "events") == 0)
    assert (count(db, "tags"), count(db, "inputs"), count(db, "requests")) == (0, 0, 3)
    assert api.GetBalance().balance.remaining_points == "7"
    assert api.ListEvents(id="live").truncated
    # Deleting made no event.
    head = api.List().revision
    assert head == api.get("live").revision == live.revision + next(steps) - 1
    with api.Watch(after_revision=head - 1) as stream, pytest.raises(RevisionCompacted):
        next(stream)
    with api.Watch(after_revision=head) as stream:
        assert next(stream).synced

    day = 86_400 * 10**6
    change(db, f"UPDATE requests SET forget_at = forget_at - {day}")
    eventually(lambda: count(db, "requests") == 1)
    assert api.Grant(points="10", request_id="payment").balance.remaining_points == "7"
    assert "Traceback" not in server.log


def test_a_wait_recovers_from_a_compacted_cursor_and_a_watch_reports_it(start_server, connect):
    server = start_server("--keep-events", "0.1s")
    api = connect(server)
    api.BatchCreate(specs=[{"id": "first"}, {"id": "second"}])
    with Proxy(server.port) as proxy, Client(proxy.address) as rw, ThreadPoolExecutor() as pool:
        result = pool.submit(rw.result, "second", timeout=60)
        completed = rw.as_completed(["first", "second"], timeout=60)
        watch = rw.watch(timeout=60)
        api.report("first", {"succeed": {}})
        assert (next(completed).id, next(watch).operation.id) == ("first", "second")
        eventually(lambda: server.metric("runwatch_watchers") == 3)
        # Only a wait that has its snapshot has a cursor to lose.
        rw.get("second")

        proxy.stall()
        api.report("second", {"succeed": {"result": {"number_value": 42}}})
        eventually(lambda: count(server.db, "events") == 0)
        proxy.reset()
        assert result.result() == 42
        assert [operation.id for operation in completed] == ["second"]
        with pytest.raises(RevisionCompacted):
            next(watch)
    assert server.metric("runwatch_calls_total", reason="REVISION_COMPACTED") >= 2


def test_deleting_changes_no_answer_about_a_group_or_a_payment(db, start_server, connect):
    api = connect(start_server("--keep-operations", "1s", db=db))
    api.SetGroup(group_id="g", limits={"budget_usd": "10", "size": 2})
    api.Grant(points="10", account="ana", request_id="payment")
    api.create("bad", group_id="g")
    api.create("task", group_id="g", account="ana", generation={"points_per_image": "3"})
    api.report("bad", w.spend("4"), w.FAIL)
    api.Adjust(id="task", usd="1", request_id="invoice")
    api.report("task", w.image(0))
    refunded = api.Refund(id="task", points="1", request_id="refund")
    before = api.GetGroup(group_id="g").group
    eventually(lambda: not api.list())

    after = api.GetGroup(group_id="g").group
    assert dict(after.deleted) == dict(after.counts) == {"failed": 1, "succeeded": 1}
    after.ClearField("deleted"), before.ClearField("deleted")
    assert (after, after.done) == (before, True)
    api.SetGroup(group_id="g", clear=["budget_usd", "size"])
    group = api.SetGroup(group_id="g", limits={"budget_usd": "4"}).group
    assert (group.budget_used_usd, group.HasField("budget_reached_at")) == ("4.000000", True)

    for _ in range(2):
        again = api.Refund(id="task", points="1", request_id="refund")
        assert (again.balance, again.operation.state) == (
            refunded.balance,
            refunded.operation.state,
        )
        assert api.Adjust(id="task", usd="1", request_id="invoice").operation.done
        # The second time, other work has the id.
        assert not api.create("task").adjustment_usd
    with pytest.raises(NotFound):
        api.Refund(id="bad", points="1", request_id="another")
