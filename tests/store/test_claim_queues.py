"""A claim by names or kinds looks at the head of each one's queue, and at no other work."""

import pytest

from runwatch.v1.operation_pb2 import KIND_GENERATION, KIND_JOB, STATE_QUEUED
from runwatch.v1.worker_service_pb2 import OperationSpec, ReportRequest
from runwatch_server.selection import Key, Scope, Selection
from runwatch_server.store.batch import Batch
from runwatch_server.store.writes import claiming, creating, reporting
from runwatch_server.times import SECOND

HOME = Scope("w", "e")
BACKLOG = 500
LATER = 10**10
NOT_RUNS = frozenset({KIND_JOB, KIND_GENERATION})


@pytest.fixture
def batch(database):
    with database.engine.connect() as connection:
        yield Batch(connection, *database.lock_counter(connection), [])
        connection.rollback()


def create(batch, id, name, due=0, scope=HOME, **spec):
    order = creating.Order(OperationSpec(id=id, name=name, **spec), b"", "")
    creating.Create(scope, order, None, "", None).run(batch)
    if due:
        request = ReportRequest(updates=[{"requeue": {"next_attempt_at": {"seconds": due}}}])
        reporting.Report(reporting.Checked(Key(*scope, id), request, None), "").run(batch)


def claim(batch, *names, **filter):
    selection = Selection(
        *map(frozenset, HOME),
        names=frozenset(names) or None,
        states=frozenset({STATE_QUEUED}),
        **filter,
    )
    response, due = claiming.Claim(selection, claiming.Lease("", SECOND), "", None).run(batch)
    return response.operation.id or due


def test_the_earliest_of_any_name_is_taken_and_then_the_next_due_time_is_told(batch):
    create(batch, "elsewhere", "a", scope=Scope("x", "e"))
    create(batch, "last", "a", due=LATER + 1)
    create(batch, "next", "b", due=LATER)
    for id in ("c1", "b1", "a1", "a2", "b2"):
        create(batch, id, id[0])
    taken = [claim(batch, "a", "b", "none") for _ in range(5)]
    assert taken == ["b1", "a1", "a2", "b2", LATER * SECOND]
    assert claim(batch, "none", "neither") is None


def test_the_earliest_of_any_kind_is_taken(batch):
    for id, kind in (("r", "run"), ("g", "generation"), ("j", "job"), ("h", "generation")):
        create(batch, id, "", **{kind: {}})
    assert [claim(batch, kinds=NOT_RUNS) for _ in range(4)] == ["g", "j", "h", None]


def test_the_rest_of_the_filter_holds_in_each_queue(batch):
    create(batch, "a1", "a")
    create(batch, "b1", "b", tags={"gpu": "no"}, due=LATER)
    create(batch, "a2", "a", tags={"gpu": "yes"})
    tags = frozenset({("gpu", "yes")})
    assert [claim(batch, "a", "b", tags=tags) for _ in range(2)] == ["a2", None]


@pytest.mark.parametrize("backend", ["sqlite"])
@pytest.mark.parametrize(
    ("names", "kinds"),
    [(("a", "b"), None), (("a", "busy"), None), ((), frozenset({KIND_JOB})), ((), NOT_RUNS)],
)
def test_a_backlog_costs_a_claim_no_steps(batch, names, kinds):
    for number in range(BACKLOG):
        create(batch, f"op{number}", "busy")
    batch.flush()
    steps = []
    batch.connection.connection.set_progress_handler(lambda: steps.append(1), 1)
    claim(batch, *names, kinds=kinds)
    assert len(steps) < BACKLOG
