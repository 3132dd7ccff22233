"""A small tree costs no more beside a large one, and a large one is stopped in slices."""

from dataclasses import replace

import pytest

from runwatch.shared.states import UNFINISHED
from runwatch_server import lifecycle
from runwatch_server.common.access import SERVER
from runwatch_server.common.selection import Key, Owner, Scope, Selection
from runwatch_server.features.limits.part import Limits
from runwatch_server.kernel.queue.candidates import QueueSearch
from runwatch_server.kernel.records import filters, members, queries
from runwatch_server.kernel.records.search import AnyUnfinished
from runwatch_server.kernel.writes.control import ApplyCommand, cancel_slice
from runwatch_server.kernel.writes.maintenance import FireTimers, ForgetOperations
from runwatch_server.kernel.writes.report import ApplyReport
from tests.lifecycle.work import SUCCEED, add_spend
from tests.store.test_search_cost import finish, listing
from tests.store.transactions import begin, create_many, report, report_many, steps

pytestmark = pytest.mark.slow

WIDTH = 3000
HOME = Scope("w", "e")
ALL = Selection.of_group(HOME, "")


@pytest.fixture(scope="module")
def session(lasting_session):
    """The wide tree lies between the small one's root and its children."""
    session = lasting_session
    if session.dialect.name == "postgresql":
        session.send("ANALYZE")
        session.sync()
    limited = {"policy": {"budget_usd": "1.000000"}}
    create_many(session, HOME, [{"id": id, "group_id": id, **limited} for id in ("small", "wide")])
    create_many(session, HOME, [{"id": f"w{n}", "parent_id": "wide"} for n in range(WIDTH)])
    create_many(session, HOME, [{"id": id, "parent_id": "small"} for id in ("a", "b", "done")])
    report_many(session, [report(HOME, id, SUCCEED) for id in ("wide", "done")])
    if session.dialect.name == "postgresql":
        # A session keeps its plans for a second, and these were made for empty tables.
        session.send("DISCARD PLANS")
        session.sync()
    return session


def flushed(write):
    return lambda tx: (write.run(tx), tx.flush())


def cancelling(id):
    return ApplyCommand(Key(*HOME, id), lifecycle.Cancel())


def test_a_small_tree_is_read_and_stopped_without_passing_over_a_wide_one(session):
    small, seqs = replace(ALL, root_id="small"), [2, WIDTH + 3, WIDTH + 5]
    work = {
        "root": listing(small),
        "children": listing(replace(ALL, parent_id="small", states=UNFINISHED)),
        "until done": finish(lambda: AnyUnfinished(small)),
        "is a root": lambda tx: queries.require_root(tx.session, small),
        "totals": lambda tx: tx.view(tx.get(Key(*HOME, "wide"))),
        "cancel": flushed(cancelling("small")),
        "group": flushed(cancel_slice(Owner("small", *HOME), 0, 2, lifecycle.Cancel())),
        "budget": flushed(ApplyReport(report(HOME, "a", add_spend("1")), SERVER)),
        "among": lambda tx: members.among(tx.session, Owner.of_tree(2, HOME), seqs),
        "alive": lambda tx: filters.matching(tx.session, seqs, {"alive_at": 1, "roots_only": True}),
        "deletable": lambda tx: filters.matching(tx.session, seqs, {"deletable": True}),
        "retention": flushed(ForgetOperations(0)),
    }
    counts = {name: steps(session, one) for name, one in work.items()}
    assert {name for name, count in counts.items() if count > WIDTH} == set()


def test_a_wide_tree_is_cancelled_in_slices_and_claims_look_past_it_meanwhile(session):
    tx = begin(session)
    assert cancelling("wide").run(tx).operation.tree.counts["cancelled"] == 200
    FireTimers().run(tx)
    assert len(tx.flush().events) == 400
    search = QueueSearch(replace(ALL, parent_id="wide"), Limits, tx.now)
    while not search.step(session):
        pass
    session.rollback()
    assert not search.candidates
