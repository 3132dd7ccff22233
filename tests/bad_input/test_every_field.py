"""Every odd value in every field that is stored, one at a time, where chance might miss some."""

import copy

import pytest
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.message import Message

from runwatch.shared.errors import InvalidField, LimitExceeded
from runwatch.v1.update_pb2 import Update
from runwatch.v1.worker_service_pb2 import OperationSpec
from tests.bad_input import odd_values as odd
from tests.bad_input import wire
from tests.bad_input.situations import KINDS, MACHINE, ONLY_FOR, foreign_updates, image

pytestmark = pytest.mark.slow

# The few that need more than their name to be accepted.
GOOD = {"fail": {"code": "a"}, "spend": {"cost_usd": "1"}}
GOOD |= {
    name: update[name] for updates in ONLY_FOR.values() for update in updates for name in update
}
TEXTS = ["", "\0", "\ufeff\U0010ffff", "😀" * 256, "é" * 2049]
SCALARS = {
    Field.TYPE_BOOL: [True],
    Field.TYPE_ENUM: odd.ENUMS,
    Field.TYPE_INT32: [-1, 0, 2**31 - 1],
    Field.TYPE_INT64: [-1, 2**63 - 1],
    Field.TYPE_DOUBLE: odd.DOUBLES,
    Field.TYPE_STRING: TEXTS,
}
EDGES = {"Timestamp": odd.TIMES, "Duration": odd.DURATIONS}


def variants(good, fields=None):
    """Copies of a message, each with one odd value somewhere in it."""
    if edges := EDGES.get(good.DESCRIPTOR.name):
        yield from (type(good)(seconds=seconds, nanos=nanos) for seconds, nanos in edges)
        return
    for field in fields or good.DESCRIPTOR.fields:
        content = getattr(good, field.name)
        if isinstance(content, Message):
            values = variants(content)
        elif hasattr(content, "append") or hasattr(content, "keys"):
            continue
        else:
            is_money = any(word in field.name for word in odd.MONEY_WORDS)
            values = odd.AMOUNTS if is_money else SCALARS[field.type]
        for value in values:
            variant = copy.deepcopy(good)
            variant.ClearField(field.name)
            variant.MergeFrom(type(good)(**{field.name: value}))
            yield variant


def assert_all_can_be_printed_and_ended(api):
    for operation in api.list():
        wire.assert_prints_as_json(operation)
    api.CancelGroup(group_id="all")
    assert api.GetGroup(group_id="all", wait_seconds=60).group.done


def test_specs(api):
    good = OperationSpec(
        group_id="all", policy={"cancel_grace": {}}, run={"approval": {"key": "a"}}
    )
    fields = [field for field in good.DESCRIPTOR.fields if field.name != "group_id"]
    refusals = []
    for spec in variants(good, fields):
        try:
            wire.assert_prints_as_json(api.get(api.Create(spec=spec).operation.id))
        except (InvalidField, LimitExceeded) as refusal:
            refusals.append(refusal)
    for refusal in refusals:
        wire.assert_well_formed(refusal, "Create")
    assert min(len(refusals), len(api.list())) > 50
    assert_all_can_be_printed_and_ended(api)


@pytest.mark.parametrize("kind", KINDS)
def test_updates(api, kind):
    updates = [
        variant
        for field in Update.DESCRIPTOR.fields
        if field.name not in foreign_updates(kind)
        for variant in variants(Update(**{field.name: GOOD.get(field.name)}), [field])
    ]
    policy = {"cancel_grace": {}, "budget_usd": "5", "capacity_wait": {"seconds": 3600}}
    spec = KINDS[kind] | {"group_id": "all", "policy": policy}
    ids = api.BatchCreate(specs=[spec] * len(updates)).ids

    def led_up_to(update):
        if update.HasField("renew_link"):
            return [image(0), update]
        return [MACHINE, update] if update.HasField("machine_down") else [update]

    scope = {"workspace": api.workspace}
    reports = [
        {"id": id, "scope": scope, "updates": led_up_to(update)}
        for id, update in zip(ids, updates, strict=True)
    ]
    outcomes = api.BatchReport(reports=reports).outcomes
    assert {outcome.reason for outcome in outcomes} == {"", "INVALID_FIELD", "LIMIT_EXCEEDED"}
    untouched = {
        operation.id for operation in api.list() if operation.updated_at == operation.created_at
    }
    for id, outcome in zip(ids, outcomes, strict=True):
        assert not outcome.code or (outcome.field.startswith("updates[") and id in untouched)
    assert_all_can_be_printed_and_ended(api)
