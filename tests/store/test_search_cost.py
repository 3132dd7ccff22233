"""Everyday queries do no more work as history grows. Counted in SQLite's steps, not timed."""

from dataclasses import replace

import pytest

from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.worker_service_pb2 import OperationSpec
from runwatch_server import lifecycle
from runwatch_server.selection import UNFINISHED, Key, Scope, Selection
from runwatch_server.store import opening, queries
from runwatch_server.store.batch import Batch
from runwatch_server.store.writes import claiming, creating, upkeep

HISTORY = 3000
HOME = Scope("w", "e")
SCOPES = {
    "one scope": Selection(frozenset("w"), frozenset("e")),
    "two scopes": Selection(frozenset("wx"), frozenset("e")),
    "any environment": Selection(frozenset("w")),
    "every scope": Selection(),
}
ANY_STATE = {
    "anything": {},
    "ids": {"ids": frozenset({"op5", "op6"})},
    "name": {"names": frozenset({"old"})},
    "names": {"names": frozenset({"old", "other"})},
    "kind": {"kinds": frozenset({pb.KIND_RUN})},
    "tag": {"tags": frozenset({("team", "red")})},
    "group": {"group_id": "big"},
}
RARE = {
    "ids": ANY_STATE["ids"],
    "rare tag": {"tags": frozenset({("number", "7")})},
    "rare group": {"group_id": "none"},
    "running": {"states": frozenset({pb.STATE_RUNNING})},
    "under way": {"states": frozenset({pb.STATE_RUNNING, pb.STATE_STARTING})},
    "unfinished": {"states": UNFINISHED},
}


def cases(**groups):
    return [pytest.param(value, id=name) for name, value in groups.items()]


@pytest.fixture(scope="module")
def steps(tmp_path_factory):
    """Counts the steps of `work(batch)` in a database that holds finished work alone."""
    with opening.connect(str(tmp_path_factory.mktemp("cost") / "db"), create=True) as database:
        opening.migrate(database)
        with database.engine.connect() as connection:
            batch = Batch(connection, *database.lock_counter(connection), [])
            for number in range(HISTORY):
                tags = {"team": "red", "number": str(number)}
                spec = OperationSpec(id=f"op{number}", name="old", group_id="big", tags=tags)
                creating.Create(HOME, creating.Order(spec, b"", ""), None, "", None).run(batch)
                batch.apply(batch.get(Key(*HOME, spec.id)), lifecycle.Cancel("", "", ""))
            batch.flush()
            database.commit(connection)

            def count(work):
                taken = []
                batch = Batch(connection, *database.lock_counter(connection), [])
                connection.connection.set_progress_handler(lambda: taken.append(1), 1)
                work(batch)
                connection.connection.set_progress_handler(None, 1)
                connection.rollback()
                return len(taken)

            yield count


@pytest.mark.parametrize("scopes", cases(**SCOPES))
@pytest.mark.parametrize("filter", cases(**ANY_STATE))
def test_a_claim_and_a_wait_pass_over_no_finished_work(steps, scopes, filter):
    selection = replace(scopes, **filter)
    queued = replace(selection, states=frozenset({pb.STATE_QUEUED}))
    assert steps(claiming.Claim(queued, claiming.Lease("", 1), "", None).run) < HISTORY
    assert steps(lambda batch: queries.read_unfinished(batch.connection, selection)) < HISTORY


@pytest.mark.parametrize("scopes", cases(**SCOPES))
@pytest.mark.parametrize("filter", cases(**RARE))
def test_a_list_finds_rare_work_by_an_index(steps, scopes, filter):
    selection = replace(scopes, **filter)
    assert steps(lambda batch: queries.read_list(batch.connection, selection, 10**9, 10)) < HISTORY


@pytest.mark.parametrize("filter", cases(**ANY_STATE))
def test_a_list_of_common_work_stops_when_its_page_is_full(steps, filter):
    selection = replace(SCOPES["one scope"], **filter)
    assert steps(lambda batch: queries.read_list(batch.connection, selection, 10**9, 10)) < HISTORY


def test_rows_are_loaded_by_their_keys(steps):
    assert steps(lambda batch: batch.load(Key(*HOME, f"op{n}") for n in range(3))) < HISTORY


def test_upkeep_with_nothing_to_do_passes_over_nothing(steps):
    for chore in (upkeep.FireTimers(), upkeep.ForgetOperations(10**15), upkeep.ForgetRequests()):
        assert steps(chore.run) < HISTORY


def test_the_count_of_steps_shows_a_scan(steps):
    assert steps(lambda batch: queries.read_group(batch.connection, HOME, "big", 0)) > HISTORY
