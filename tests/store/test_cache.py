"""The writer's cache spares it reads, and never stands in for a row that has changed."""

import pytest

from runwatch.v1.operation_pb2 import STATE_QUEUED, STATE_RUNNING
from runwatch_server import lifecycle
from runwatch_server.common.access import SERVER
from runwatch_server.common.selection import Owner, Selection
from runwatch_server.common.times import HOUR
from runwatch_server.kernel.records import cache as cache_module
from runwatch_server.kernel.records import queries
from runwatch_server.kernel.records.cache import Cache
from runwatch_server.kernel.records.tallies import read_tally
from runwatch_server.kernel.write import as_write
from runwatch_server.kernel.writes.claim import ClaimNext, ClaimTerms, LeaseTerms
from runwatch_server.kernel.writes.heartbeat import RenewLeases
from runwatch_server.kernel.writes.maintenance import pulse
from runwatch_server.kernel.writes.report import ApplyReports
from tests.lifecycle.clocked_store import SCOPE, creating_write, key, reporting_write
from tests.store.transactions import begin, report, run


@pytest.fixture
def cache(session):
    """That of a server which has seen no other writer."""
    run(session, pulse(), cache := Cache())
    return cache


@pytest.fixture
def reads(session, monkeypatch):
    """The queries for operations, tallies or inputs that are sent from now on."""
    sent, send = [], session.send

    def noting(sql, parameters=None):
        if sql.startswith(("SELECT operations.", "SELECT tallies.", "SELECT inputs.")):
            sent.append(sql)
        return send(sql, parameters)

    monkeypatch.setattr(session, "send", noting)
    return sent


def _create(session, cache, id, lease=None):
    return run(session, creating_write({"id": id, "group_id": f"of-{id}"}, lease), cache)


def _spend(id):
    return reporting_write(id, updates=[{"spend": {"add_usd": "1"}}])


@as_write()
def _cancel(tx, id):
    tx.apply(tx.get(key(id)), lifecycle.Cancel())


def test_a_lone_writer_reads_nothing_back(session, cache, reads):
    _create(session, cache, "a")
    # Another server's pulse changes no row.
    run(session, pulse())
    reads.clear()
    costs = [run(session, _spend("a"), cache).operation.cost_usd for _ in range(2)]
    assert (costs, reads) == (["1.000000", "2.000000"], [])


@pytest.mark.parametrize(("size", "queries"), [(0, 0), (100, 0), (100_000, 1)])
def test_a_claim_of_new_work_reads_only_a_large_input(session, cache, reads, size, queries):
    spec = {"input": {"string_value": "x" * size}} if size else {}
    run(session, creating_write({"id": "a", **spec}), cache)
    reads.clear()
    claiming = ClaimNext(ClaimTerms(Selection(), LeaseTerms("worker", HOUR)))
    (claim,) = run(session, claiming, cache).claims
    assert claim.operation.HasField("input") == bool(size)
    assert (claim.operation.input.string_value, len(reads)) == ("x" * size, queries)


def test_another_writers_change_is_seen(session, cache):
    _create(session, cache, "a")
    run(session, _spend("a"))
    assert run(session, _spend("a"), cache).operation.cost_usd == "2.000000"
    assert +read_tally(session, Owner("", *SCOPE)).counts == {STATE_RUNNING: 1}


def test_another_writers_change_without_an_event_is_seen(session, cache):
    @as_write()
    def mark(tx):
        (row := tx.get(key("a"))).record.has_output = True
        tx.operations.save(row)

    _create(session, cache, "a")
    run(session, mark())
    run(session, _spend("a"), cache)
    assert queries.find_record(session, key("a")).has_output


def test_rows_are_still_read_together_after_another_writer(session, cache, reads):
    ids = [f"op{number}" for number in range(20)]
    for id in ids:
        _create(session, cache, id)
    _create(session, None, "other")
    reads.clear()
    reports = [report(SCOPE, id, {"start": {}}) for id in ids]
    outcomes = run(session, ApplyReports(reports, SERVER, begun=False), cache).outcomes
    assert [outcome.state for outcome in outcomes] == [STATE_RUNNING] * 20
    assert len(reads) == 2


@pytest.mark.parametrize("flushed", [False, True])
def test_a_rollback_leaves_nothing_behind(session, cache, flushed):
    _create(session, cache, "a")
    tx = begin(session, write := _spend("a"), cache=cache)
    write.run(tx)
    if flushed:
        tx.flush()
    session.rollback()
    assert +read_tally(session, Owner("", *SCOPE)).counts == {STATE_QUEUED: 1}
    assert run(session, _spend("a"), cache).operation.cost_usd == "1.000000"
    assert +read_tally(session, Owner("", *SCOPE)).counts == {STATE_RUNNING: 1}


@pytest.mark.parametrize("renewer", ["itself", "the same commit", "another"])
def test_a_renewal_is_not_undone(session, cache, renewer):
    token = _create(session, cache, "a", HOUR).claim_token
    claimed_at = queries.find_record(session, key("a")).claim.heard_at
    heartbeat = RenewLeases([(token, key("a"))])
    if renewer != "the same commit":
        run(session, heartbeat, cache if renewer == "itself" else None)
    tx = begin(session, heartbeat, cache=cache)
    if renewer == "the same commit":
        heartbeat.run(tx)
    _cancel("a").run(tx)
    tx.flush()
    session.commit()
    assert queries.find_record(session, key("a")).claim.heard_at > claimed_at


def test_it_holds_a_bounded_amount(session, cache, monkeypatch):
    monkeypatch.setattr(cache_module, "_ROOM", 20_000)
    sizes = []
    for number in range(30):
        _create(session, cache, f"op{number}")
        sizes.append(len(cache.rows))
    assert 1 < max(sizes) < 10
