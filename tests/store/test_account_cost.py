"""A claim passes over neither a full account's work nor the accounts behind the next."""

from dataclasses import replace

import pytest

from runwatch.v1.operation_pb2 import KIND_JOB, STATE_QUEUED, GroupLimits
from runwatch_server.common.access import Principal
from runwatch_server.common.selection import Owner, Scope, Selection
from runwatch_server.features.limits.part import Limits
from runwatch_server.features.limits.writes import set_account, set_limits
from runwatch_server.kernel.gates import Gate
from runwatch_server.kernel.queue.candidates import QueueSearch
from runwatch_server.kernel.writes.claim import ClaimNext, ClaimTerms, LeaseTerms, Outcome
from tests.store.transactions import create_many, run, steps

pytestmark = pytest.mark.slow

HOME, CROWDED = Scope("w", "e"), Scope("w", "crowded")
BACKLOG = 4000


@pytest.fixture(scope="module")
def session(lasting_session):
    session = lasting_session
    run(session, set_account(Gate.of_account(HOME, "full"), 0))
    for group, limit in (("paused", 0), ("open", 9)):
        limits = GroupLimits(max_parallel=limit)
        run(session, set_limits(Owner(group, *HOME), limits, (), Principal("")))
    for backlog in (
        {"account": "full", "job": {}},
        {"account": "full", "group_id": "open"},
        {"account": "gated", "group_id": "paused"},
        {"account": "low", "priority": -1},
    ):
        ids = (f"{backlog['account']}{backlog.get('group_id', '')}{n}" for n in range(BACKLOG))
        create_many(session, HOME, [{"id": id, "name": "n", **backlog} for id in ids])
    wanted = {"id": "wanted", "name": "n", "account": "light", "group_id": "open", "job": {}}
    create_many(session, HOME, [wanted])
    crowd = [{"id": f"c{n}", "name": "n", "account": f"c{n}"} for n in range(BACKLOG)]
    create_many(session, CROWDED, [*crowd, {**wanted, "tags": {"gpu": "yes"}}])
    return session


def claiming(scope, candidates=None, **filter):
    selection = replace(Selection.of_scope(scope), states=frozenset({STATE_QUEUED}), **filter)
    return selection, ClaimNext(ClaimTerms(selection, LeaseTerms("", 10**9)), candidates)


def claim_and_count(session, write):
    results = []

    def work(tx):
        results.append(write.run(tx))
        tx.flush()
        session.sync()

    # SQLite takes at least three steps for each row that it passes over.
    return steps(session, work) // (3 if session.dialect.name == "sqlite" else 1), results[0]


NARROW = [{"kinds": frozenset({KIND_JOB})}, {"group_id": "open"}]


@pytest.mark.parametrize("filter", [{}, {"names": frozenset("n")}, *NARROW], ids=str)
def test_blocked_accounts_cost_a_claim_no_steps(session, filter):
    count, result = claim_and_count(session, claiming(HOME, **filter)[1])
    assert [claim.operation.id for claim in result.claims] == ["wanted"]
    assert count < BACKLOG


@pytest.mark.parametrize("filter", [{}, {"names": frozenset("n")}], ids=str)
def test_the_accounts_behind_the_next_cost_a_claim_no_steps(session, filter):
    count, result = claim_and_count(session, claiming(CROWDED, **filter)[1])
    assert [claim.operation.id for claim in result.claims] == ["c0"]
    assert count < BACKLOG


@pytest.mark.parametrize("filter", [*NARROW, {"tags": frozenset({("gpu", "yes")})}], ids=str)
def test_many_accounts_that_do_not_match_are_left_to_a_reader(session, filter):
    selection, write = claiming(CROWDED, **filter)
    assert claim_and_count(session, write)[1].outcome is Outcome.SEARCH
    search, slices = QueueSearch(selection, Limits, 0), 1
    while not search.step(session):
        slices += 1
    assert slices > 1
    _, result = claim_and_count(session, claiming(CROWDED, search.candidates, **filter)[1])
    assert [claim.operation.id for claim in result.claims] == ["wanted"]
