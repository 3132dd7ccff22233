"""wait, result, as_completed and watch, on both clients."""

import pickle

import pytest

import runwatch
from runwatch import Policy, Spec
from tests.client.counts import await_watchers


def seen(events):
    return [(event.operation.id, event.operation.state) for event in events]


def test_wait_returns_when_the_work_ends(rw, server, meanwhile):
    job = rw.create_job()
    await_watchers(server, 0)
    waiting = meanwhile(rw.wait, job.id, timeout=3600)
    await_watchers(server, 1)
    rw.reporter(job.id).start()
    rw.reporter(job.id).exit(0, {"loss": 0.25})
    assert (waiting.result(30).done, waiting.result().job.exit_code) == (True, 0)
    assert rw.wait(job.id, timeout=0) == waiting.result()
    assert rw.result(job.id) == {"loss": 0.25}


@pytest.mark.parametrize("timeout", [0, 0.05])
def test_a_timeout_leaves_the_work_alone(rw, timeout):
    run = rw.create_run()
    assert rw.wait(run.id, timeout=timeout) == run
    with pytest.raises(TimeoutError, match="still queued") as late:
        rw.result(run.id, timeout=timeout)
    assert isinstance(late.value, runwatch.NotDone)
    assert late.value.operation == run
    assert rw.get(run.id).revision == run.revision


def test_wait_can_stop_at_an_approval(rw, meanwhile):
    run = rw.create_run()
    waiting = meanwhile(rw.wait, run.id, stop_at_approval=True)
    rw.reporter(run.id).request_approval("wire")
    assert waiting.result(30).state == "awaiting_approval"


def test_waiting_for_an_unknown_id_is_refused(rw):
    with pytest.raises(runwatch.NotFound, match="missing"):
        rw.wait("missing")
    with pytest.raises(runwatch.NotFound, match="missing"):
        list(rw.as_completed(["missing"]))


def test_result_raises_what_ended_the_work(rw):
    rw.reporter(rw.create_run(id="a").id).fail("no_disk", "it is full")
    rw.cancel(rw.create_run(id="b").id, reason="wrong data")
    rw.create_run(id="c", policy=Policy(timeout=0.01))
    for id, kind, text in [
        ("a", runwatch.Failed, r"a ended as failed \(no_disk: it is full\)"),
        ("b", runwatch.Cancelled, r"b ended as cancelled \(wrong data\)"),
        ("c", runwatch.TimedOut, r"c ended as timed_out \(deadline"),
    ]:
        with pytest.raises(kind, match=text) as ending:
            rw.result(id)
        assert not isinstance(ending.value, runwatch.CallError)
        assert pickle.loads(pickle.dumps(ending.value)).operation == rw.get(id)


def test_as_completed_gives_each_ending_once_in_order(rw):
    rw.create_batch(Spec.job(id=id, group="sweep-7") for id in "abcd")
    rw.create_job(id="outsider")
    rw.cancel("c")
    rw.cancel("a")
    completed = rw.as_completed(group="sweep-7")
    assert [next(completed).id, next(completed).id] == ["c", "a"]
    with pytest.raises(runwatch.NotDone, match="2 had ended"):
        list(rw.as_completed(group="sweep-7", timeout=0))
    rw.cancel("d")
    rw.cancel("b")
    assert [job.id for job in completed] == ["d", "b"]
    assert [job.id for job in rw.as_completed(["b", "a"], timeout=0)] == ["a", "b"]
    assert list(rw.as_completed([])) == []


def test_a_watch_is_a_snapshot_and_then_every_change(rw, other):
    rw.create_run(id="a", group="g")
    order = []

    def synced():
        order.append("synced")
        other.reporter("a").start()
        other.reporter("a").succeed()

    for event in rw.watch(group="g", until_done=True, on_synced=synced):
        order.append((event.cause, event.operation.state))
    assert order == [
        ("snapshot", "queued"),
        "synced",
        ("report", "running"),
        ("report", "succeeded"),
    ]


def test_a_watch_goes_on_after_any_events_cursor(rw):
    start = rw.create_run(id="a").revision - 1
    rw.create_run(id="b")
    for id in "ba":
        rw.reporter(id).start()
        rw.reporter(id).succeed()
    whole = list(rw.watch(after=start, timeout=0))
    assert len(whole) == 6
    for count, event in enumerate(whole, 1):
        assert list(rw.watch(after=event.cursor, until_done=True)) == whole[count:]
    assert list(rw.watch(after=f"\ufeff{whole[2].cursor}\r\n", until_done=True)) == whole[3:]


def test_a_consumer_that_stops_within_a_snapshot_gets_each_ending_once(rw):
    rw.create_batch(Spec.generation(id=id) for id in "abcd")
    for id in "cab":
        rw.reporter(id).image(0)
    # Its latest change is now after the others' endings.
    rw.reporter("c").renew_link(0, "https://cdn.example/new.png")
    billed, cursor = [], None
    for _ in range(4):
        events = rw.watch(endings_only=True, after=cursor)
        event = next(events)
        events.close()
        billed.append(event.operation.id)
        cursor = event.cursor
        rw.cancel("d")
    assert billed == list("cabd")
    assert list(rw.watch(endings_only=True, after=cursor, until_done=True)) == []


def test_a_cursor_from_within_a_snapshot_resumes_to_the_present_view(rw):
    rw.create_batch(Spec.run(id=id) for id in "abc")
    rw.reporter("a").start()
    snapshot = list(rw.watch(timeout=0))
    rw.cancel("b")
    for count, event in enumerate(snapshot, 1):
        events = [*snapshot[:count], *rw.watch(after=event.cursor, timeout=0)]
        assert dict(seen(events)) == {"a": "running", "b": "cancelled", "c": "queued"}
        assert len({event.revision for event in events}) == len(events)


def test_a_watch_of_every_workspace(rw, workspace):
    for scope in (workspace, f"{workspace}-2"):
        there = rw.with_options(workspace=scope)
        there.cancel(there.create_run(name=workspace).id)
    events = rw.watch(workspace="*", names=workspace, endings_only=True, until_done=True)
    assert [event.operation.scope.workspace for event in events] == [workspace, f"{workspace}-2"]


@pytest.mark.parametrize(
    ("after", "refusal"),
    [
        (10**12, runwatch.RevisionAhead),
        ("another-log:1", runwatch.LogReplaced),
        ("another-log:1:snapshot", runwatch.LogReplaced),
        ("yesterday", runwatch.InvalidField),
        (-1, runwatch.InvalidField),
    ],
)
def test_a_watch_refuses_a_bad_cursor(rw, after, refusal):
    with pytest.raises(refusal):
        list(rw.watch(after=after, endings_only=True, timeout=0))


def test_a_wait_for_an_unknown_group_is_not_found(rw):
    for waiting in (rw.as_completed(group="typo"), rw.watch(group="typo", until_done=True)):
        with pytest.raises(runwatch.NotFound, match="no group typo"):
            list(waiting)
    assert list(rw.watch(group="typo", timeout=0)) == []


def test_a_group_exists_once_it_has_had_a_member_or_a_limit(rw, other):
    other.set_group("sized", size=1)
    with pytest.raises(runwatch.NotDone):
        list(rw.as_completed(group="sized", timeout=0.1))
    other.cancel(other.create_run(group="g").id)
    assert list(rw.as_completed(group="g", names="another")) == []
    other.with_options(environment="staging").set_group("staged", max_parallel=1)
    assert list(rw.as_completed(group="staged", environment="staging")) == []
    assert len(list(rw.as_completed(group="g", environment="*"))) == 1
    customer = rw.with_options(token=other.ticket(group="g"))
    assert len(list(customer.as_completed(group="g"))) == 1
