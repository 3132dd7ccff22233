"""Every update, in every state, on every kind."""

import pytest

from runwatch.shared.errors import InvalidField, WrongState
from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.update_pb2 import Update
from tests.lifecycle import work as w
from tests.lifecycle.work import Work, changes_nothing, moment

Q, S, R, A = "queued", "starting", "running", "awaiting_approval"
NO_OP, REFUSED = "no-op", "refused"
STATES = {"run": (Q, R, A), "job": (Q, S, R), "generation": (Q, R)}

# Each update, with what shows that it was applied.
UPDATES = {
    "start": (w.START, lambda op: op.HasField("started_at")),
    "progress": (w.PROGRESS, lambda op: op.progress.current == 1),
    "artifact": (w.ARTIFACT, lambda op: op.artifacts[0].name == "log"),
    "spend": (w.spend("0.25"), lambda op: op.cost_usd == "0.250000"),
    "checkpoint": (w.CHECKPOINT, lambda op: True),
    "launch": (w.LAUNCH, lambda op: len(op.attempts) == 1),
    "machine_up": (w.up("3"), lambda op: op.job.cost_per_hour == "3.000000"),
    "machine_down": (w.DOWN, lambda op: op.job.machines[0].HasField("down_at")),
    "requeue": (w.REQUEUE, lambda op: op.queue_reason == pb.QUEUE_REASON_VOLUME_BUSY),
    "request_approval": (w.ask("next"), lambda op: op.run.approvals[-1].key == "next"),
    "image": (w.image(0), lambda op: op.generation.image_progress.ready == 1),
    "failed_image": (w.failed_image(0), lambda op: op.generation.image_progress.failed == 1),
    "renew_link": (w.renew(0), None),
    "succeed": (w.SUCCEED, lambda op: op.result.string_value == "done"),
    "exit": (w.exit_with(0), lambda op: op.job.HasField("exit_code")),
    "fail": (w.FAIL, lambda op: op.failure.code == "broken"),
    "retryable fail": (w.RETRY, lambda op: op.attempt == (1 if op.done else 2)),
    "cancelled": (w.CANCELLED, lambda op: not op.HasField("failure")),
}

# The state after the update, for each of the kind's STATES in turn.
SIGNS_OF_WORK = {"run": (R, R, A), "job": (Q, S, R), "generation": (R, R)}
TABLE = {
    "start": {"run": (R, NO_OP, REFUSED), "job": (R, R, NO_OP), "generation": (R, NO_OP)},
    "progress": SIGNS_OF_WORK,
    "artifact": SIGNS_OF_WORK,
    "spend": SIGNS_OF_WORK,
    "checkpoint": SIGNS_OF_WORK,
    "launch": {"job": (S, NO_OP, NO_OP)},
    "machine_up": {"job": (S, S, R)},
    "machine_down": {"job": (NO_OP, S, R)},
    "requeue": {"run": (Q, Q, NO_OP), "job": (Q, Q, Q), "generation": (Q, Q)},
    "request_approval": {"run": (A, A, REFUSED)},
    "image": {"generation": (R, R)},
    "failed_image": {"generation": (R, R)},
    "renew_link": {"generation": (REFUSED, REFUSED)},
    "succeed": {"run": ("succeeded", "succeeded", REFUSED)},
    "exit": {"job": ("succeeded",) * 3},
    "fail": {kind: ("failed",) * len(states) for kind, states in STATES.items()},
    "retryable fail": {"run": (Q, Q, "failed"), "job": (Q, Q, Q), "generation": (Q, Q)},
    "cancelled": {kind: ("cancelled",) * len(states) for kind, states in STATES.items()},
}
CELLS = [
    (name, kind, state, expected)
    for name, row in TABLE.items()
    for kind, outcomes in row.items()
    for state, expected in zip(STATES[kind], outcomes, strict=True)
]


def in_state(kind, state, claimed=False):
    work = Work(kind, max_attempts=2)
    if state != Q:
        if claimed:
            work.claim()
        if kind == "job":
            work.report(w.up("0"))
        if state != S:
            work.report(w.START if state == R else w.ask())
    assert work.state == state
    return work.wait(1)


def test_the_table_has_every_update_of_the_contract():
    # A release is for work that has ended, so test_winding_down.py has it.
    assert {*TABLE, "release"} >= set(Update.DESCRIPTOR.fields_by_name)


@pytest.mark.parametrize(("name", "kind", "state", "expected"), CELLS)
def test_an_update_does_what_its_cell_says(name, kind, state, expected):
    update, applied = UPDATES[name]
    for claimed in (False, True):
        if claimed and (name, state) == ("requeue", A):
            continue
        work = in_state(kind, state, claimed)
        events = len(work.events)
        if expected == REFUSED:
            with pytest.raises(WrongState):
                work.report(update)
        elif expected == NO_OP:
            assert changes_nothing(work, lambda work=work: work.report(update))
        else:
            work.report(update)
            assert (work.state, len(work.events)) == (expected, events + 1)
            assert applied(work.op)
            assert work.op.done == (expected not in (Q, S, R, A))


@pytest.mark.parametrize("kind", STATES)
def test_an_update_for_another_kind_is_an_invalid_field_in_every_state(kind):
    works = [in_state(kind, state) for state in STATES[kind]] + [Work(kind).cancel()]
    for name in [name for name, row in TABLE.items() if kind not in row]:
        for work in works:
            with pytest.raises(InvalidField) as refusal:
                work.report(w.PROGRESS, UPDATES[name][0])
            assert refusal.value.field == f"updates[1].{name}"


def test_a_requeue_while_awaiting_approval_only_drops_the_claim():
    work = in_state("run", A, claimed=True).report(w.REQUEUE)
    assert (work.state, work.op.attempt, work.op.queue_reason) == (A, 1, 0)
    assert not work.op.HasField("holder")


def test_asking_the_pending_question_again_changes_nothing():
    work = in_state("run", A)
    assert changes_nothing(work, lambda: work.report(w.ask()))


def test_a_requeue_while_queued_replaces_the_reason_and_the_time():
    work = Work("job").report({"requeue": {"reason": 1, "next_attempt_at": moment(60)}})
    assert (work.op.queue_reason, work.op.next_attempt_at) == (1, moment(60))
    work.report({"requeue": {"reason": 2}})
    assert (work.op.queue_reason, work.op.HasField("next_attempt_at")) == (2, False)
    work.report(w.LAUNCH)
    assert work.op.queue_reason == pb.QUEUE_REASON_UNSPECIFIED


def test_a_repeated_requeue_makes_no_event_even_with_nanoseconds():
    requeue = {"requeue": {"next_attempt_at": {"seconds": 1_900_000_000, "nanos": 123_456_789}}}
    work = Work("job").report(requeue).wait(1)
    assert changes_nothing(work, lambda: work.report(requeue))


@pytest.mark.parametrize("update", [w.PROGRESS, w.ARTIFACT, w.CHECKPOINT, w.spend("1")])
def test_a_report_that_changes_nothing_makes_no_event(update):
    work = Work().claim().report(update).wait(1)
    assert changes_nothing(work, lambda: work.report(update))
    assert work.op.holder.last_heard_at == moment(1)


def test_an_artifact_replaces_the_one_of_its_name():
    work = Work().report(w.ARTIFACT, {"artifact": {"name": "model"}})
    work.report({"artifact": {"name": "log", "size_bytes": 7}})
    assert list(work.op.artifacts) == [
        pb.Artifact(name="log", size_bytes=7),
        pb.Artifact(name="model"),
    ]


def test_the_times_tell_the_story():
    work = Work("job", max_attempts=2).wait(1).claim().wait(1).report(w.START)
    work.wait(1).report(w.RETRY).wait(1).claim().wait(1).report(w.START).wait(1).report(w.PROGRESS)
    op = work.op
    assert (op.created_at, op.started_at) == (moment(0), moment(2))
    assert (op.state_changed_at, op.updated_at) == (moment(5), moment(6))
    op = work.wait(1).report(w.exit_with(0)).op
    assert [(a.started_at, a.ended_at) for a in op.attempts] == [
        (moment(1), moment(3)),
        (moment(4), moment(7)),
    ]
    assert op.ended_at == op.state_changed_at == moment(7)
