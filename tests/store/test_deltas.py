"""Progress and spend events take little room, and come back whole."""

from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import func, select

from runwatch.shared.errors import LogReplaced
from runwatch.v1.event_pb2 import Event
from runwatch.v1.operation_pb2 import STATE_QUEUED, STATE_RUNNING, STATE_STARTING
from runwatch_server.common import bounds
from runwatch_server.common.selection import Selection
from runwatch_server.common.times import SECOND
from runwatch_server.kernel.log import event_log
from runwatch_server.kernel.tables import events
from runwatch_server.kernel.writes.maintenance import ForgetOperations, forget_events
from runwatch_server.sql.session import Session
from tests.lifecycle import work as w
from tests.lifecycle.clocked_store import ClockedStore, creating_write, reporting_write

START = datetime.fromtimestamp(w.BEGINNING / SECOND, UTC)
ARTIFACTS = [{"artifact": {"name": f"a{n}", "url": "u" * 150}} for n in range(20)]
IMAGES = [
    w.image(n, url="u" * 300, link_expires_at=START + timedelta(seconds=n)) for n in range(99)
]
SHAPES = {
    "a job": ({"job": {}}, [w.up("3.6"), {"start": {}}]),
    "20 artifacts": ({"job": {}}, [w.up("3.6"), *ARTIFACTS]),
    "99 images": ({"generation": {"image_count": 100}}, IMAGES),
}
MESSAGE = "m" * 500


@pytest.fixture
def store(database):
    made = ClockedStore(database)
    yield made
    made.close()


def begin(store, id, spec, updates):
    created, _ = store.run(creating_write({"id": id, **spec}, 3600 * SECOND))
    store.run(reporting_write(id, updates=updates, claim_token=created.claim_token))
    return created.claim_token


def chatter(store, tokens, count):
    for step in range(len(store.log), len(store.log) + count):
        store.now += SECOND // 2
        progress = {"progress": {"current": step, "message": MESSAGE}}
        update = progress if step % 2 else w.spend(f"{step}.25", f"key{step % 7}")
        for id, token in tokens.items():
            assert store.run(reporting_write(id, updates=[update], claim_token=token))[1]


def read_all(store, selection):
    found, cursor, head = [], store.floor, store.log[-1].revision
    catch_up = event_log.CatchUp(selection, "")
    while cursor < head:
        bodies, cursor = store.read(catch_up.read, cursor, head)
        found += map(Event.FromString, bodies)
    return found


def stored_bytes(session):
    return session.connection.scalar(select(func.sum(func.length(events.c.data))))


@pytest.mark.parametrize("shape", SHAPES)
def test_an_event_takes_little_more_than_its_message_whatever_the_operation(store, shape):
    tokens = {"op": begin(store, "op", *SHAPES[shape])}
    before = store.read(stored_bytes)
    chatter(store, tokens, 100)
    assert (store.read(stored_bytes) - before) / 100 < 150 + len(MESSAGE) / 2
    assert read_all(store, Selection()) == [logged.event for logged in store.log]


@pytest.mark.slow
def test_events_are_whole_from_any_cursor_after_retention_has_cut_their_start(store):
    tokens = {f"op{n}": begin(store, f"op{n}", *shape) for n, shape in enumerate(SHAPES.values())}
    chatter(store, tokens, 40)
    store.run(reporting_write("op1", updates=[w.exit_with(0)], claim_token=tokens.pop("op1")))
    store.now += 1
    store.run(ForgetOperations(0))
    for age in (15, 10, 0.25):
        while store.run(forget_events(int(age * SECOND)))[0]:
            pass
        chatter(store, tokens, 2)
        kept = [logged.event for logged in store.log if logged.revision > store.floor]
        assert 0 < len(kept) < len(store.log)
        assert read_all(store, Selection()) == kept
        for id in ("op1", "op2"):
            named = Selection(frozenset("w"), frozenset("e"), frozenset({id}))
            assert read_all(store, named) == [event for event in kept if event.operation.id == id]
        history, _ = store.read(event_log.read_history, 1, 0, 1000, True)
        assert [*map(Event.FromString, history)] == [e for e in kept if e.operation.id == "op0"][
            ::-1
        ]


@pytest.mark.parametrize("page_bytes", [1, bounds.PAGE_BYTES])
def test_a_filter_by_state_follows_an_operation_through_its_deltas(store, monkeypatch, page_bytes):
    monkeypatch.setattr(bounds, "PAGE_BYTES", page_bytes)
    tokens = {"op": begin(store, "op", {"job": {}}, ARTIFACTS)}
    chatter(store, tokens, 4)
    store.run(reporting_write("op", updates=[{"start": {}}], claim_token=tokens["op"]))
    chatter(store, tokens, 4)
    # The event that takes it out of a state matches that state too.
    for state, start, end in ((STATE_QUEUED, 0, 2), (STATE_STARTING, 1, 8), (STATE_RUNNING, 7, 12)):
        found = read_all(store, Selection(states=frozenset({state})))
        assert found == [logged.event for logged in store.log[start:end]]


def test_a_watcher_that_moved_on_by_other_means_does_not_build_on_its_last_page(store, monkeypatch):
    monkeypatch.setattr(bounds, "PAGE_BYTES", 1)
    chatter(store, {"op": begin(store, "op", *[*SHAPES.values()][1])}, 8)
    catch_up, head = event_log.CatchUp(Selection(), ""), store.log[-1].revision
    for logged in [store.log[place] for place in (-8, -7, -3, -2)]:
        (body,), _ = store.read(catch_up.read, logged.revision - 1, head)
        assert Event.FromString(body) == logged.event


def test_catching_up_to_a_revision_that_a_failover_lost_is_refused(store, monkeypatch):
    chatter(store, {"op": begin(store, "op", *[*SHAPES.values()][1])}, 2)
    kept = store.log[-1].revision
    head = store.read(Session.read_head)._replace(revision=10**9, gaps=((kept, 10**9),))
    monkeypatch.setattr(Session, "read_head", lambda _: head)
    read = event_log.CatchUp(Selection(), "").read
    assert store.read(read, kept, head.revision) == ([], head.revision)
    with pytest.raises(LogReplaced):
        store.read(read, kept, kept + 1)
