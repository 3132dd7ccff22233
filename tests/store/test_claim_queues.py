"""A claim by names or kinds looks at the head of each one's queue, and at no other work."""

import pytest

from runwatch.v1.operation_pb2 import KIND_GENERATION, KIND_JOB, STATE_QUEUED, GroupLimits
from runwatch_server.common.access import Principal
from runwatch_server.common.selection import Owner, Scope, Selection
from runwatch_server.common.times import SECOND
from runwatch_server.features.limits.part import Limits
from runwatch_server.features.limits.writes import set_limits
from runwatch_server.kernel.queue.candidates import QueueSearch
from runwatch_server.kernel.writes.claim import ClaimNext, ClaimTerms, LeaseTerms, Outcome
from runwatch_server.kernel.writes.maintenance import FireTimers
from tests.store.transactions import begin, create_many, report, report_many, run, steps

HOME = Scope("w", "e")
BACKLOG = 500
LATER = 10**10
NOT_RUNS = frozenset({KIND_JOB, KIND_GENERATION})


def create(session, id, name, due=0, scope=HOME, **spec):
    create_many(session, scope, [{"id": id, "name": name, **spec}])
    if due:
        report_many(
            session, [report(scope, id, {"requeue": {"next_attempt_at": {"seconds": due}}})]
        )


def selecting(*names, **filter):
    queued = frozenset({STATE_QUEUED})
    return Selection(*map(frozenset, HOME), names=frozenset(names) or None, states=queued, **filter)


def claiming(selection, candidates=None):
    return ClaimNext(ClaimTerms(selection, LeaseTerms("", 2 * LATER * SECOND)), candidates)


def claim(session, *names, **filter):
    claimed = run(session, claiming(selecting(*names, **filter)))
    assert claimed.outcome in (Outcome.CLAIMED, Outcome.NO_WORK)
    return next((one.operation.id for one in claimed.claims), None)


def test_the_earliest_of_any_name_is_taken_and_then_the_next_due_time_is_told(session):
    create(session, "elsewhere", "a", scope=Scope("x", "e"))
    create(session, "last", "a", due=LATER + 1)
    create(session, "next", "b", due=LATER)
    for id in ("c1", "b1", "a1", "a2", "b2"):
        create(session, id, id[0])
    taken = [claim(session, "a", "b", "none") for _ in range(5)]
    assert taken == ["b1", "a1", "a2", "b2", None]
    assert run(session, FireTimers()) == LATER * SECOND
    assert claim(session, "none", "neither") is None


def test_the_earliest_of_any_kind_is_taken(session):
    for id, kind in (("r", "run"), ("g", "generation"), ("j", "job"), ("h", "generation")):
        create(session, id, "", **{kind: {}})
    assert [claim(session, kinds=NOT_RUNS) for _ in range(4)] == ["g", "j", "h", None]


def test_the_rest_of_the_filter_holds_in_each_queue(session):
    create(session, "a1", "a")
    create(session, "b1", "b", tags={"gpu": "no"}, due=LATER)
    create(session, "a2", "a", tags={"gpu": "yes"})
    tags = frozenset({("gpu", "yes")})
    assert [claim(session, "a", "b", tags=tags) for _ in range(2)] == ["a2", None]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("names", "kinds"),
    [(("a", "b"), None), (("a", "busy"), None), ((), frozenset({KIND_JOB})), ((), NOT_RUNS)],
)
def test_a_backlog_costs_a_claim_no_steps(session, names, kinds):
    create_many(session, HOME, [{"id": f"op{n}", "name": "busy"} for n in range(BACKLOG)])
    assert steps(session, claiming(selecting(*names, kinds=kinds)).run) < BACKLOG


def test_what_the_writer_does_not_scan_is_found_by_a_search(session):
    create_many(session, HOME, [{"id": f"op{n}"} for n in range(40)])
    for id in ("first", "second"):
        create(session, id, "", tags={"gpu": "yes"})
    selection = selecting(tags=frozenset({("gpu", "yes")}))
    assert run(session, claiming(selection)).outcome is Outcome.SEARCH
    search = QueueSearch(selection, Limits, 0)
    assert search.step(session)
    taken = [run(session, claiming(selection, search.candidates)) for _ in range(3)]
    assert [[c.operation.id for c in one.claims] for one in taken] == [["first"], ["second"], []]


@pytest.mark.slow
@pytest.mark.parametrize("names", [(), ("busy",), ("free",)])
@pytest.mark.parametrize("blocked_by", ["a group", "a lock", "a group each"])
def test_blocked_work_costs_a_claim_no_steps(session, names, blocked_by):
    count = 3 * BACKLOG
    groups = {"a group": ["g"], "a lock": [], "a group each": [f"g{n}" for n in range(count)]}
    tx = begin(session)
    for group in groups[blocked_by]:
        assert set_limits(Owner(group, *HOME), GroupLimits(max_parallel=0), (), Principal("")).run(
            tx
        )
    tx.flush()
    session.commit()
    create(session, "holder", "", locks=["disk"])
    assert claim(session) == "holder"
    specs = [{"group_id": group} for group in groups[blocked_by]] or [{"locks": ["disk"]}]
    create_many(
        session,
        HOME,
        [{"id": f"op{n}", "name": "busy", **specs[n % len(specs)]} for n in range(count)],
    )
    create(session, "behind", "free", locks=["other"])
    assert steps(session, claiming(selecting(*names)).run) < count
    assert claim(session, *names) == (None if names == ("busy",) else "behind")
