"""JSON, money and wrong arguments."""

import math
import uuid
from datetime import datetime
from decimal import Decimal
from types import MappingProxyType

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import runwatch
from runwatch import InvalidField, LimitExceeded, Policy, Spec
from runwatch._values.json import to_json
from runwatch.shared.proto_json import from_json
from tests.client.counts import calls

JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.text()
    | st.integers(-(2**53), 2**53)
    | st.floats(allow_nan=False, allow_infinity=False).filter(lambda n: not n.is_integer()),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


def typed(value):
    """For comparing: to Python, 1 == 1.0 == True."""
    if isinstance(value, dict):
        return {key: typed(item) for key, item in value.items()}
    return [typed(item) for item in value] if isinstance(value, list) else (type(value), value)


def nested(depth):
    return {"in": nested(depth - 1)} if depth else 1


@settings(max_examples=50)
@given(JSON)
def test_json_comes_back_as_it_was(value):
    assert typed(from_json(to_json(value, "input"))) == typed(value)


def test_integers_stay_integers_everywhere(rw):
    value = {"n": [0, 1, -1, 2**53, -(2**53)], "other": [True, 0.5, 1e300, None, "1", {}, []]}
    task = rw.create_generation(input=value, parameters=value)
    run = rw.create_run()
    rw.reporter(run.id).succeed(value)
    found = [
        rw.get(task.id).input,
        task.generation.spec.parameters,
        rw.result(run.id),
        next(rw.list(ids=run.id)).result,
        list(rw.events(run.id))[-1].operation.result,
    ]
    assert typed(found) == typed([value] * 5)


def test_the_deepest_json_that_is_accepted_can_be_watched(rw):
    run = rw.create_run(input=nested(24), tags=MappingProxyType({"k": "v"}))
    rw.reporter(run.id).succeed(nested(24))
    assert rw.result(run.id) == nested(24)


def test_a_request_over_4_mib_is_refused_unsent(rw, server):
    run = rw.create_run()
    before = calls(server)
    with pytest.raises(LimitExceeded, match="over 4 MiB"):
        rw.create_run(input="x" * (4 << 20))
    with pytest.raises(LimitExceeded, match="over 4 MiB"):
        rw.reporter(run.id).succeed("x" * (4 << 20))
    with pytest.raises(LimitExceeded, match="over 4 MiB"):
        rw.wait("x" * (4 << 20))
    assert calls(server) == before
    assert rw.get(run.id).revision == run.revision


@pytest.mark.slow
def test_a_huge_token_is_refused_and_not_retried(connect, server):
    with pytest.raises(LimitExceeded, match="check the token"):
        connect(server.address, token="x" * 40_000, retry_for=math.inf).get("a")


AN_OPERATION = runwatch.Operation(runwatch.v1.operation_pb2.Operation(id="a"))
BAD = [
    (lambda rw: rw.create_run(input={"n": [12345678901234567891]}), "input.n[0]", "send a string"),
    (lambda rw: rw.create_run(input=-(2**53) - 1), "input", "beyond 2^53"),
    (lambda rw: rw.reporter("a").succeed({"m": object()}), "result.m", "of type object"),
    (lambda rw: rw.reporter("a").progress("half"), "progress", "is not a number"),
    (lambda rw: rw.create_run(input=[math.nan]), "input[0]", "JSON cannot hold"),
    (lambda rw: rw.create_run(input={"at": object()}), "input.at", "of type object; pass JSON"),
    (lambda rw: rw.create_run(input={1: 2, "1": 3}), "input", "two keys"),
    (lambda rw: rw.create_run(input={"\ud800": 1}), "input", "surrogate"),
    (lambda rw: rw.create_run(input="\ud800"), "input", "surrogate"),
    (lambda rw: rw.create_run("\ud800"), "name", "surrogate"),
    (lambda rw: rw.create_run(id=uuid.UUID(int=0)), "id", "of type UUID; pass str"),
    (lambda rw: rw.create_run(id=None, group=7), "group", "of type int; pass str"),
    (lambda rw: rw.create_run(tags=["a"]), "tags", "of type list; pass Mapping"),
    (lambda rw: rw.create_run(tags={"epoch": 3}), "tags.epoch", "of type int; pass str"),
    (lambda rw: rw.create_job(policy={"max_attempts": 3}), "policy", "pass Policy"),
    (lambda rw: rw.create_job(policy={}), "policy", "pass Policy"),
    (lambda rw: rw.create_generation(image_count="2"), "image_count", "pass int"),
    (lambda rw: rw.create_generation(image_count=0), "image_count", "at least one"),
    (lambda rw: rw.create_generation(points_per_image=0.1), "points_per_image", "exact"),
    (lambda rw: rw.create_batch([{"name": "a"}]), "specs[0]", "Spec.run()"),
    (lambda rw: rw.create_batch(Spec.run()), "specs", "pass Iterable"),
    (lambda rw: Spec.job(name=1), "name", "pass str"),
    (lambda rw: Policy(max_attempts=2.5), "max_attempts", "pass int"),
    (lambda rw: Policy(max_attempts=True), "max_attempts", "of type bool; pass int"),
    (lambda rw: rw.set_account("a", max_parallel=True), "max_parallel", "of type bool; pass int"),
    (lambda rw: rw.set_group("g", max_parallel=True), "max_parallel", "of type bool; pass int"),
    (lambda rw: rw.create_run(priority=True), "priority", "of type bool; pass int"),
    (lambda rw: Policy(budget_usd=20.0), "budget_usd", "exact"),
    (lambda rw: Policy(timeout="1h"), "timeout", "seconds or a timedelta"),
    (lambda rw: rw.get(AN_OPERATION), "id", "its .id"),
    (lambda rw: rw.wait(AN_OPERATION), "id", "its .id"),
    (lambda rw: rw.wait(None), "id", "is None"),
    (lambda rw: rw.result("a", timeout="5"), "timeout", "seconds or a timedelta"),
    (lambda rw: rw.as_completed([AN_OPERATION]), "ids[0]", "its .id"),
    (lambda rw: rw.list(ids=7), "ids", "pass str or Iterable"),
    (lambda rw: rw.list(group=0), "group", "pass str"),
    (lambda rw: rw.list(states="done"), "states", "use one of queued"),
    (lambda rw: rw.list(done="false"), "done", "pass bool"),
    (lambda rw: rw.list(limit=2.5), "limit", "pass int"),
    (lambda rw: rw.list(limit=-1), "limit", "negative"),
    (lambda rw: rw.list(ended_after="2030-01-01"), "ended_after", "pass a datetime"),
    (lambda rw: rw.list(ended_after=datetime.min), "ended_after", "out of range"),
    (lambda rw: rw.list(workspace=3), "workspace", "pass str"),
    (lambda rw: rw.events(3), "id", "pass str"),
    (lambda rw: rw.images(3), "id", "pass str"),
    (lambda rw: rw.watch(after="log:3:snapshot"), "after", "endings_only"),
    (lambda rw: rw.cancel("a", reason=OSError()), "reason", "pass str"),
    (lambda rw: rw.grant(1.5), "points", "exact"),
    (lambda rw: rw.grant(True), "points", "exact"),
    (lambda rw: rw.grant(Decimal("NaN")), "points", "points"),
    (lambda rw: rw.grant(1, request_id=17), "request_id", "pass str"),
    (lambda rw: rw.reporter("a").spend(0.4), "cost_usd", "exact"),
    (lambda rw: rw.reporter("a").image("2"), "index", "pass int"),
    (lambda rw: rw.reporter("a").exit(1.5), "exit_code", "pass int"),
    (lambda rw: rw.reporter("a").report("start"), "updates", "pass Update"),
]


def test_a_bad_argument_is_named(rw):
    for call, field, advice in BAD:
        with pytest.raises(InvalidField) as refusal:
            call(rw)
        assert (refusal.value.field, advice in str(refusal.value)) == (field, True), refusal.value
        assert str(refusal.value).startswith(field)


def test_an_argument_past_a_limit_is_named(rw):
    endless = []
    endless.append(endless)
    for call, field in [
        (lambda: rw.create_run(input=nested(25)), "input"),
        (lambda: rw.create_run(input=endless), "input"),
        (lambda: rw.create_generation(width=2**31), "width"),
        (lambda: rw.reporter("a").exit(2**32), "exit_code"),
        (lambda: Policy(timeout=math.inf), "timeout"),
    ]:
        with pytest.raises(LimitExceeded) as refusal:
            call()
        assert refusal.value.field.startswith(field)


def test_other_type_errors_are_left_as_they_are(rw):
    with pytest.raises(TypeError, match="unexpected keyword argument 'state'"):
        rw.list(state="failed")
    with pytest.raises(TypeError, match="missing 1 required keyword-only argument: 'key'"):
        rw.approve("a")
