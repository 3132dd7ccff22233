"""Each limit, at its edge and one step past it."""

from collections.abc import Callable
from typing import NamedTuple

import pytest
from google.protobuf.struct_pb2 import Value

from runwatch.shared.errors import LimitExceeded
from tests.bad_input import wire
from tests.bad_input.situations import HOUR
from tests.bad_input.sizes import MIB, nested, value_of_size

CENTURY = 36_500 * 86_400


class Limit(NamedTuple):
    field: str
    most: int
    # Makes a call of the given size. The operations "run" and "job" exist.
    call: Callable


def create(spec):
    return lambda api, n: api.create(**spec(n))


def report(id, update):
    return lambda api, n: api.report(id, update(n))


def listing(filter):
    return lambda api, n: api.List(filter=filter(n))


def tags(count):
    return {f"key{n}": "" for n in range(count)}


def wide(length):
    """Characters count, not bytes; and these do not compress in a database's index."""
    return "".join(chr(0x20000 + n * 7919 % 40_000) for n in range(length))


def lease(microseconds):
    seconds, rest = divmod(microseconds, 10**6)
    return {"duration": {"seconds": seconds, "nanos": rest * 1000}}


def period(name):
    policy = create(lambda n: {"policy": {name: {"seconds": n}}})
    return Limit(f"spec.policy.{name}", CENTURY, policy)


def payloads(field, call):
    return [
        Limit(field, MIB, lambda api, n: call(api, value_of_size(n))),
        Limit(field, 24, lambda api, n: call(api, nested(n, "struct_value"))),
        Limit(field, 24, lambda api, n: call(api, nested(n, "list_value"))),
    ]


IDS = [
    Limit("spec.id", 128, create(lambda n: {"id": "a" * n})),
    Limit("spec.group_id", 128, create(lambda n: {"group_id": "a" * n})),
    Limit("scope.workspace", 128, lambda api, n: api.List(scope={"workspace": "a" * n})),
    Limit("scope.environment", 128, lambda api, n: api.List(scope={"environment": "a" * n})),
    Limit("filter.ids[0]", 128, listing(lambda n: {"ids": ["a" * n]})),
    Limit("filter.group_id", 128, listing(lambda n: {"group_id": "a" * n})),
    Limit("updates[0].fail.code", 128, report("run", lambda n: {"fail": {"code": "a" * n}})),
]
LABELS = [
    Limit("spec.name", 256, create(lambda n: {"name": wide(n)})),
    Limit("spec.tags['a']", 256, create(lambda n: {"tags": {"a": wide(n)}})),
    Limit(f"spec.tags[{wide(80)!r}...]", 256, create(lambda n: {"tags": {wide(n): wide(256)}})),
    Limit("filter.names[0]", 256, listing(lambda n: {"names": [wide(n)]})),
    Limit("request_id", 256, lambda api, n: api.Create(request_id=wide(n))),
    Limit("lease.worker", 256, lambda api, n: api.Claim(lease={"worker": wide(n)})),
    Limit("on_behalf_of", 256, lambda api, n: api.Cancel(id="run", on_behalf_of=wide(n))),
    Limit(
        "updates[0].artifact.name", 256, report("run", lambda n: {"artifact": {"name": wide(n)}})
    ),
    Limit(
        "updates[0].spend.key",
        256,
        report("run", lambda n: {"spend": {"key": wide(n), "cost_usd": "1"}}),
    ),
    Limit(
        "updates[0].machine_up.name",
        256,
        report("job", lambda n: {"machine_up": {"name": wide(n)}}),
    ),
    Limit("spec.run.approval.key", 256, create(lambda n: {"run": {"approval": {"key": wide(n)}}})),
]
PAYLOADS = [
    *payloads("spec.input", lambda api, value: api.create(input=value)),
    *payloads("updates[0].checkpoint", report("run", lambda value: {"checkpoint": value})),
    *payloads("updates[0].succeed.result", report("run", lambda v: {"succeed": {"result": v}})),
    *payloads(
        "updates[0].exit.result", report("job", lambda v: {"exit": {"exit_code": 0, "result": v}})
    ),
    Limit(
        "spec.generation.parameters",
        24,
        create(lambda n: {"generation": {"parameters": nested(n, "struct_value").struct_value}}),
    ),
]
COUNTS = [
    Limit("spec.tags", 64, create(lambda n: {"tags": tags(n)})),
    Limit("filter.tags", 64, listing(lambda n: {"tags": tags(n)})),
    Limit("spec.generation.image_count", 100, create(lambda n: {"generation": {"image_count": n}})),
    Limit("spec.policy.max_attempts", 100, create(lambda n: {"policy": {"max_attempts": n}})),
    Limit("filter.ids", 1000, listing(lambda n: {"ids": map(str, range(n))})),
    Limit("filter.names", 1000, listing(lambda n: {"names": map(str, range(n))})),
    Limit("specs", 1000, lambda api, n: api.BatchCreate(specs=[{}] * n)),
    Limit("reports", 1000, lambda api, n: api.BatchReport(reports=[{}] * n)),
    Limit("updates", 1000, lambda api, n: api.report("run", *[{"start": {}}] * n)),
    Limit("claim_tokens", 1000, lambda api, n: api.Heartbeat(claim_tokens=["a/b/c/d"] * n)),
    Limit("page_size", 1000, lambda api, n: api.List(page_size=n)),
]
TIMES = [
    Limit("wait_seconds", 120, lambda api, n: api.Claim(wait_seconds=n)),
    Limit("lease.duration", 3600 * 10**6, lambda api, n: api.Claim(lease=lease(n))),
    # From above: one step further is a microsecond less.
    Limit("lease.duration", -(10**6), lambda api, n: api.Claim(lease=lease(-n))),
    *map(period, ["retry_delay", "max_runtime", "capacity_wait", "cancel_grace", "timeout"]),
    period("stall_timeout"),
]


@pytest.mark.parametrize(
    "limit",
    [
        pytest.param(limit, id=limit.field.partition("...")[0][:30], marks=marks)
        for limits, marks in [(IDS + LABELS + TIMES, ()), (PAYLOADS + COUNTS, pytest.mark.slow)]
        for limit in limits
    ],
)
def test_the_limit_is_accepted_and_one_more_is_refused(api, limit):
    api.BatchCreate(specs=[{"id": "run"}, {"id": "job", "job": {}}])
    with wire.refused(api, LimitExceeded, limit.field):
        limit.call(api, limit.most + 1)
    wire.assert_prints_as_json(limit.call(api, limit.most))
    watch = wire.request_for("Watch", scope={"workspace": api.workspace}, filter={"done": True})
    for response in wire.send(api, "Watch", watch):
        wire.assert_prints_as_json(response)


@pytest.mark.slow
def test_a_filter_with_every_list_full_finds_its_operation(api):
    for id, differing in enumerate([{"key1": "x"}, {"key63": "x"}], 1):
        api.create(str(id), name="0", tags=tags(64) | differing)
    api.create("0", name="0", tags=tags(64))
    many = [str(n) for n in range(1000)]
    full = {"ids": many, "names": many, "tags": tags(64), "kinds": ["KIND_RUN"] * 1000}
    assert [found.id for found in api.list(**full)] == ["0"]
    assert [found.id for found in api.list(tags=tags(64))] == ["0"]
    assert api.Claim(filter=full).operation.id == "0"


def test_an_operation_takes_256_artifacts_and_can_still_replace_one(api):
    api.create("a")
    api.report("a", *({"artifact": {"name": str(n)}} for n in range(256)))
    with wire.refused(api, LimitExceeded, "updates[0].artifact"):
        api.report("a", {"artifact": {"name": "more"}})
    artifacts = api.report("a", {"artifact": {"name": "0", "url": "new"}}).artifacts
    assert (len(artifacts), artifacts[0].url) == (256, "new")


@pytest.mark.slow
def test_a_job_takes_1000_machines(api):
    api.create("a", job={})
    for first in range(0, 1000, 250):
        api.report("a", *({"machine_up": {"name": str(n)}} for n in range(first, first + 250)))
    with wire.refused(api, LimitExceeded, "updates[0].machine_up"):
        api.report("a", {"machine_up": {"name": "more"}})
    assert len(api.report("a", {"exit": {"exit_code": 0}}).job.machines) == 1000


@pytest.mark.slow
def test_a_run_takes_100_approvals(api):
    api.create("a")
    for key in map(str, range(100)):
        api.report("a", {"request_approval": {"key": key, "timeout": HOUR}})
        api.Decide(id="a", key=key, decision="DECISION_APPROVED")
    with wire.refused(api, LimitExceeded, "updates[0].request_approval"):
        api.report("a", {"request_approval": {"key": "more"}})


@pytest.mark.parametrize(
    ("spec", "update"),
    [
        ({}, lambda text: {"artifact": {"url": text}}),
        ({}, lambda text: {"request_approval": {"key": "a", "prompt": text}}),
        ({"generation": {}}, lambda text: {"image": {"index": 0, "revised_prompt": text}}),
    ],
    ids=["artifact", "approval", "image"],
)
def test_the_rest_of_an_operation_holds_1_mib(api, spec, update):
    api.create("a", **spec)
    (name,) = update("")
    with wire.refused(api, LimitExceeded, f"updates[0].{name}"):
        api.report("a", update("x" * MIB))
    assert api.report("a", update("x" * (MIB - 1024))).ByteSize() > MIB - 1024


def test_a_batch_names_the_spec_that_is_too_large(api):
    large = {"generation": {"lineage": {"source_refs": ["x" * MIB]}}}
    with wire.refused(api, LimitExceeded, "specs[1]"):
        api.BatchCreate(specs=[{}, large])


def test_an_empty_value_counts_as_the_null_that_it_becomes(api):
    empties = Value(list_value={})
    empties.list_value.MergeFromString(b"\x0a\x00" * (MIB // 4))
    with wire.refused(api, LimitExceeded, "spec.input"):
        api.create(input=empties)


@pytest.mark.parametrize(
    ("text", "kept"),
    [("x" * 4096, "x" * 4096), ("x" * 4097, "x" * 4096), ("x" + "😀" * 1024, "x" + "😀" * 1023)],
    ids=["at", "above", "within a character"],
)
def test_texts_that_explain_are_cut_to_4_kib(api, text, kept):
    api.BatchCreate(specs=[{"id": "a"}, {"id": "b", "run": {"approval": {"key": "k"}}}])
    failure = {"code": "a", "message": text, "next_action": text}
    failed = api.report("a", {"progress": {"message": text}}, {"fail": failure})
    api.Decide(id="b", key="k", decision="DECISION_APPROVED", comment=text)
    cancelled = api.Cancel(id="b", reason=text).operation
    assert {
        failed.progress.message,
        failed.failure.message,
        failed.failure.next_action,
        cancelled.run.approvals[0].comment,
        cancelled.cancel_detail.reason,
    } == {kept}
