"""Gapless: a watch delivers each matching event once, in revision order, or says why not."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from runwatch.shared.errors import LogReplaced, NotFound, RevisionAhead
from runwatch.v1.event_pb2 import CAUSE_REPORT, CAUSE_SNAPSHOT
from runwatch.v1.operation_pb2 import STATE_QUEUED, STATE_RUNNING, STATE_SUCCEEDED
from tests.support.api import Api, events_of
from tests.support.servers import eventually

START, SUCCEED = {"start": {}}, {"succeed": {}}


def synced(response):
    return response.synced


def through(revision):
    return lambda response: response.revision >= revision


def ids(responses):
    return [event.operation.id for event in events_of(responses)]


def test_a_watch_sends_a_snapshot_and_then_each_change(api):
    api.create("a")
    with api.Watch() as stream:
        (found,) = events_of(stream.until(synced))
        api.report("a", START)
        last = api.report("a", SUCCEED)
        changes = events_of(stream.until(through(last.revision)))
    assert (found.cause, found.operation.state) == (CAUSE_SNAPSHOT, STATE_QUEUED)
    assert [(e.cause, e.previous_state, e.operation.state) for e in changes] == [
        (CAUSE_REPORT, STATE_QUEUED, STATE_RUNNING),
        (CAUSE_REPORT, STATE_RUNNING, STATE_SUCCEEDED),
    ]
    assert changes[-1].operation == last


def test_a_snapshot_holds_finished_work_only_when_asked(api):
    api.create("open", group_id="g")
    api.create("over", group_id="g")
    api.report("over", SUCCEED)

    def snapshot(**request):
        with api.Watch(**request) as stream:
            return ids(stream.until(synced))

    assert snapshot() == ["open"]
    assert snapshot(filter={"ids": ["over"]}) == ["over"]
    assert snapshot(filter={"group_id": "g"}) == ["open", "over"]
    assert snapshot(filter={"states": ["STATE_SUCCEEDED"]}) == ["over"]
    assert snapshot(filter={"done": True}) == ["over"]
    assert snapshot(filter={"done": False}) == ["open"]
    assert snapshot(endings_only=True) == ["over"]


FILTERS = [
    ({"kinds": ["KIND_JOB"]}, ["b"]),
    ({"names": ["x", "z"]}, ["a", "c"]),
    ({"group_id": "g"}, ["a", "b"]),
    ({"tags": {"team": "red"}}, ["a", "c"]),
    ({"tags": {"team": "red", "gpu": "yes"}}, ["c"]),
    ({"group_id": "g", "names": ["x"], "kinds": ["KIND_RUN"]}, ["a"]),
    ({"names": ["nobody"]}, []),
]


@pytest.mark.parametrize(("filter", "expected"), FILTERS)
def test_a_filter_selects_the_same_live_from_the_log_in_a_snapshot_and_in_a_list(
    api, filter, expected
):
    with api.Watch(filter=filter) as live:
        before = live.until(synced)[-1].revision
        api.create("a", name="x", group_id="g", tags={"team": "red"})
        api.create("b", name="y", group_id="g", tags={"team": "blue"}, job={})
        api.create("c", name="z", tags={"team": "red", "gpu": "yes"})
        if expected:
            assert ids(live.until(through(api.get(expected[-1]).revision))) == expected
    with api.Watch(filter=filter, after_revision=before) as logged:
        assert ids(logged.until(synced)) == expected
    with api.Watch(filter=filter) as snapshot:
        assert ids(snapshot.until(synced)) == expected
    assert [operation.id for operation in api.list(**filter)] == expected[::-1]


def test_the_event_that_leaves_the_watched_states_is_sent_too(api):
    first = api.create("a")
    api.report("a", START)
    api.report("a", SUCCEED)
    queued = {"states": ["STATE_QUEUED"]}
    with api.Watch(filter=queued, after_revision=first.revision - 1) as stream:
        events = events_of(stream.until(synced))
    assert [event.operation.state for event in events] == [STATE_QUEUED, STATE_RUNNING]


def test_until_done_ends_the_stream_after_the_last_ending(api):
    for id in "ab":
        api.create(id, group_id="g")
    stream = api.Watch(filter={"group_id": "g"}, until_done=True, endings_only=True)
    assert ids(stream.until(synced)) == []
    api.report("a", START)
    api.create("late", group_id="g")
    for id in ("a", "b", "late"):
        api.report(id, SUCCEED)
    assert ids(stream) == ["a", "b", "late"]


def test_until_done_on_finished_work_ends_at_once(api):
    api.create("a")
    api.Cancel(id="a")
    responses = list(api.Watch(filter={"ids": ["a"]}, until_done=True))
    assert [event.operation.done for event in events_of(responses)] == [True]
    assert responses[-1].synced


def test_until_done_ends_even_if_the_ending_is_outside_the_watched_states(api):
    api.create("a")
    stream = api.Watch(filter={"ids": ["a"], "states": ["STATE_QUEUED"]}, until_done=True)
    stream.until(synced)
    api.report("a", START)
    api.report("a", SUCCEED)
    assert [event.operation.state for event in events_of(stream)] == [STATE_RUNNING]


def test_a_bad_cursor_is_refused_by_name(api):
    head = api.create("a").revision
    with pytest.raises(RevisionAhead):
        next(api.Watch(after_revision=head + 10**9))
    with pytest.raises(LogReplaced):
        next(api.Watch(after_revision=head, log_id="another"))
    with pytest.raises(NotFound, match="nobody"):
        next(api.Watch(filter={"ids": ["a", "nobody"]}))


@pytest.mark.slow
def test_an_idle_watch_keeps_speaking_and_its_cursor_follows_the_log(start_server):
    server = start_server("--idle-period", "0.1")
    with Api(server.address) as api, api.Watch(filter={"names": ["quiet"]}) as stream:
        other = api.create(name="other")
        idle = [*stream.until(through(other.revision)), next(stream), next(stream)]
    assert events_of(idle) == []
    assert all(response.synced and response.log_id for response in idle[1:])


@pytest.mark.slow
def test_a_snapshot_taken_during_writes_misses_and_repeats_nothing(api):
    for first in range(0, 3000, 1000):
        api.BatchCreate(specs=[{"id": f"op{n}"} for n in range(first, first + 1000)])
    start, stop = api.List().revision, threading.Event()

    def write(lane):
        for step in range(10_000):
            if stop.is_set():
                return
            api.report(f"op{(step * 37 + lane * 750) % 3000}", {"progress": {"current": step}})
            api.create(f"new-{lane}-{step}")

    with ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(write, lane) for lane in range(4)]
        eventually(lambda: api.List(page_size=1).revision > start + 20)
        streams = [api.Watch() for _ in range(3)]
        beginnings = [stream.until(synced) for stream in streams]
        stop.set()
    for writer in writers:
        writer.result()
    last = api.create("last").revision
    with api.Watch(after_revision=start) as logged:
        log = [event.revision for event in events_of(logged.until(through(last)))]

    for stream, beginning in zip(streams, beginnings, strict=True):
        with stream:
            events = events_of(beginning + stream.until(through(last)))
        found = [event for event in events if event.cause == CAUSE_SNAPSHOT]
        live = [event.revision for event in events[len(found) :]]
        assert len({event.operation.id for event in found}) == len(found)
        assert live == log[-len(live) :]
        assert max(event.revision for event in found) < live[0]
        view = {event.operation.id: event.operation for event in events}
        assert view == {operation.id: operation for operation in api.list()}


@pytest.mark.slow
def test_a_stalled_watcher_holds_up_no_one_and_later_gets_every_event(start_server, db):
    server = start_server(db=db)
    small_window = [("grpc.http2.bdp_probe", 0)]
    with Api(server.address) as api, Api(server.address, options=small_window) as slow:
        stalled, prompt = slow.Watch(), api.Watch()
        for stream in (stalled, prompt):
            stream.until(synced)
        api.create("large")
        api.report("large", {"artifact": {"name": "a", "url": "x" * 500_000}})
        prompt.until(through(2))
        # 200 MB of events: far more than the feed's tail holds.
        for step in range(400):
            head = api.report("large", {"progress": {"current": step}}).revision
            assert [event.revision for event in events_of(prompt.until(through(head)))] == [head]
            if step == 130:
                memory = server.metric("process_resident_memory_bytes")
        assert server.metric("process_resident_memory_bytes") - memory < 60e6

        seen = []
        while len(seen) < head:
            seen += [event.revision for event in next(stalled).events]
    assert seen == list(range(1, 403))
