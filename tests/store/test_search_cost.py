"""Queries do no more work as history and backlog grow. Work is counted, not timed."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from runwatch.shared.states import UNFINISHED
from runwatch.v1 import operation_pb2 as pb
from runwatch_server.common.selection import Key, Scope, Selection
from runwatch_server.common.times import Now, micros
from runwatch_server.features.limits.part import Limits
from runwatch_server.kernel.log import event_log
from runwatch_server.kernel.queue.candidates import QueueSearch
from runwatch_server.kernel.records import endings, queries
from runwatch_server.kernel.records.endings import EndingSearch
from runwatch_server.kernel.records.search import AnyUnfinished, PageOfOperations, Search
from runwatch_server.kernel.writes.claim import ClaimNext, ClaimTerms, LeaseTerms
from runwatch_server.kernel.writes.heartbeat import RenewLeases
from runwatch_server.kernel.writes.maintenance import (
    FireTimers,
    ForgetOperations,
    forget_events,
    forget_requests,
)
from runwatch_server.sql import scans
from tests.store.transactions import create_many, report, report_many, steps

pytestmark = pytest.mark.slow

HISTORY = 3000
HOME, SMALL, BUSY = Scope("w", "e"), Scope("small", "e"), Scope("busy", "b")
RED = frozenset({("team", "red")})
QUEUED = frozenset({pb.STATE_QUEUED})
SCOPES = {
    "one scope": Selection(frozenset("w"), frozenset("e")),
    "two scopes": Selection(frozenset("wx"), frozenset("e")),
    "any environment": Selection(frozenset("w")),
    "every workspace": Selection(environments=frozenset("e")),
}
ANY_STATE = {
    "anything": {},
    "ids": {"ids": frozenset({"op5", "op6"})},
    "name": {"names": frozenset({"old"})},
    "names": {"names": frozenset({"old", "other"})},
    "kind": {"kinds": frozenset({pb.KIND_RUN})},
    "tag": {"tags": RED},
    "group": {"group_id": "big"},
}
RARE = {
    "ids": ANY_STATE["ids"],
    "rare tag": {"tags": frozenset({("number", "7")})},
    "a common and a rare tag": {"tags": RED | {("unit", "7")}},
    "rare group": {"group_id": "none"},
    "running": {"states": frozenset({pb.STATE_RUNNING})},
    "under way": {"states": frozenset({pb.STATE_RUNNING, pb.STATE_STARTING})},
    "two final states": {"states": frozenset({pb.STATE_FAILED, pb.STATE_TIMED_OUT})},
    "unfinished": {"states": UNFINISHED},
    "ended long ago": {"ended_before": 1},
    "ended lately": {"ended_after": 2**61},
}
BEHIND_A_BACKLOG = {
    "delayed": {"names": frozenset({"later"})},
    "tag": {"tags": RED},
    "name and tag": {"names": frozenset({"busy"}), "tags": RED},
    "33 names": {"names": frozenset(map(str, range(33)))},
    "across scopes": {"workspaces": None, "names": frozenset({"rare"})},
}


def cases(**groups):
    return [pytest.param(value, id=name) for name, value in groups.items()]


@pytest.fixture(scope="module")
def session(lasting_session):
    """Finished work at HOME, a backlog in BUSY, and in SMALL one operation that is older."""
    session, numbers = lasting_session, range(HISTORY)
    if session.dialect.name == "postgresql":
        # The planner is left with statistics that say the tables are empty.
        session.send("ANALYZE")
        session.sync()
    create_many(session, SMALL, [{"id": "mine", "tags": dict(RED)}])
    tags = [{"team": "red", "number": str(n), "unit": str(n)} for n in numbers]
    old = [{"id": f"op{n}", "name": "old", "group_id": "big", "tags": tags[n]} for n in numbers]
    create_many(session, HOME, old)
    report_many(session, [report(HOME, f"op{n}", {"cancelled": {}}) for n in numbers])
    for name in ("later", "busy"):
        create_many(session, BUSY, [{"id": f"{name}{n}", "name": name} for n in numbers])
    delay = {"requeue": {"next_attempt_at": {"seconds": 10**10}}}
    report_many(session, [report(BUSY, f"later{n}", delay) for n in numbers])
    report_many(session, [report(SMALL, "mine", {"cancelled": {}})])
    return session


def finish(make):
    """Runs a sliced read to its end."""

    def work(tx):
        sliced = make()
        while not sliced.step(tx.session):
            pass
        return sliced

    return work


def listing(selection):
    return finish(
        lambda: PageOfOperations(
            Search(selection, 2**60, descending=True), 10, lambda: Now(0), Limits.view_all
        )
    )


def listing_endings(selection, size=10):
    return finish(
        lambda: PageOfOperations(
            EndingSearch(selection, 2**60, None), size, lambda: Now(0), Limits.view_all
        )
    )


def claiming(selection):
    return ClaimNext(ClaimTerms(replace(selection, states=QUEUED), LeaseTerms("", 1))).run


@pytest.mark.parametrize("scopes", cases(**SCOPES))
@pytest.mark.parametrize("filter", cases(**ANY_STATE))
def test_a_claim_and_a_wait_pass_over_no_finished_work(session, scopes, filter):
    selection = replace(scopes, **filter)
    assert steps(session, claiming(selection)) < HISTORY
    assert steps(session, finish(lambda: AnyUnfinished(selection))) < HISTORY


@pytest.mark.parametrize("filter", cases(**BEHIND_A_BACKLOG))
def test_a_backlog_costs_the_writer_no_steps(session, filter):
    selection = replace(Selection(frozenset({"busy"}), frozenset("b")), **filter)
    assert steps(session, claiming(selection)) < HISTORY


def test_a_search_of_the_queue_goes_in_slices(session):
    search = QueueSearch(Selection(frozenset({"busy"}), frozenset("b"), tags=RED), Limits, 0)
    assert [search.step(session) for _ in range(2)] == [False, True]
    assert scans.LARGEST_WINDOW < HISTORY


@pytest.mark.parametrize("scopes", cases(**SCOPES))
@pytest.mark.parametrize("filter", cases(**RARE))
def test_a_list_finds_rare_work_by_an_index(session, scopes, filter):
    assert steps(session, listing(replace(scopes, **filter))) < HISTORY


@pytest.mark.parametrize("filter", cases(**ANY_STATE))
def test_a_list_of_common_work_stops_when_its_page_is_full(session, filter):
    assert steps(session, listing(replace(SCOPES["one scope"], **filter))) < HISTORY


@pytest.mark.parametrize("scopes", cases(**SCOPES))
def test_a_list_of_endings_passes_over_neither_other_endings_nor_unfinished_work(session, scopes):
    """Two searches run side by side for a few windows, and SQLite takes 40 steps to test a row."""
    for name, filter in (RARE | ANY_STATE).items():
        most = 4 * HISTORY if session.dialect.name == "sqlite" else HISTORY
        assert steps(session, listing_endings(replace(scopes, **filter))) < most, name


def test_a_list_of_endings_is_whole_when_it_sorts_more_than_a_window(session, monkeypatch):
    """Later endings hide the work, so the search in order of creation finishes first."""
    monkeypatch.setattr(endings, "LARGEST_WINDOW", 4)
    ids = [f"op{n}" for n in range(9, -1, -1)]
    selection = replace(SCOPES["one scope"], ids=frozenset(ids))
    page = listing_endings(selection, 20)(SimpleNamespace(session=session))
    assert [operation.id for operation in page.operations] == ids


def test_a_small_workspace_does_not_pass_over_a_large_ones_tags(session):
    selection = Selection(frozenset({"small"}), frozenset("e"), tags=RED)
    assert steps(session, listing(selection)) < HISTORY
    assert [
        record.id for record in listing(selection)(SimpleNamespace(session=session)).operations
    ] == ["mine"]


def test_a_list_by_ending_time_finds_old_work_that_ended_late(session):
    ending = micros(queries.find_record(session, Key(*SMALL, "mine")).operation.ended_at)
    for bounds in ({"ended_after": ending - 1}, {"ended_after": ending - 1, "ended_before": 2**61}):
        assert [
            r.id for r in listing(Selection(**bounds))(SimpleNamespace(session=session)).operations
        ] == ["mine"]
    page = listing(Selection(ended_before=ending))(SimpleNamespace(session=session))
    assert page.operations[0].id == f"op{HISTORY - 1}"


def test_rows_and_leases_are_loaded_by_their_keys(session):
    keys = [Key(*HOME, id) for id in ("op0", f"op{HISTORY - 1}", "missing", "nor this")]
    assert steps(session, lambda tx: queries.read_operation(tx.session, keys[1])) < 100
    assert steps(session, lambda tx: [tx.operations.expect(keys), tx.get(keys[0])]) < HISTORY
    assert steps(session, RenewLeases([("token", key) for key in keys]).run) < HISTORY


def test_a_group_is_read_at_once(session):
    assert steps(session, lambda tx: queries.read_group(tx.session, HOME, "big", Now(0))) < 100
    assert queries.read_group(session, HOME, "big", Now(0)).counts == {"cancelled": HISTORY}


def test_one_operations_events_are_found_by_an_index(session):
    mine, head = Selection.of_operation(Key(*SMALL, "mine")), session.read_head().revision

    def read(tx):
        return event_log.CatchUp(mine, "").read(tx.session, 0, head)

    assert steps(session, read) < HISTORY
    bodies, reached = read(SimpleNamespace(session=session))
    assert (len(bodies), reached) == (2, head)


def test_the_log_is_searched_in_slices(session):
    head = session.read_head().revision
    bodies, reached = event_log.CatchUp(Selection(group_id="none"), "").read(session, 0, head)
    assert not bodies
    assert 0 < reached < head / 2


def test_upkeep_with_nothing_to_do_passes_over_nothing(session):
    for chore in (
        FireTimers(),
        ForgetOperations(10**15),
        forget_requests(),
        forget_events(10**15),
    ):
        assert steps(session, chore.run) < HISTORY


def test_the_count_of_steps_shows_a_scan(session):
    scan = "SELECT count(*) FROM operations WHERE kind = 9"
    assert steps(session, lambda tx: tx.session.send(scan).scalar) > HISTORY
