"""Our JSON is protobuf's own, for every field of every response."""

import json
import math

import pytest
from google.protobuf import json_format
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from runwatch.shared.proto_json import to_dict
from runwatch.v1.operation_pb2 import Operation
from runwatch.v1.output_service_pb2 import Point
from runwatch_server.transport.http.json_codec import encode
from tests.support.api import METHODS

SCALARS = {
    Field.TYPE_BOOL: True,
    Field.TYPE_BYTES: b"\xff\xfe",
    Field.TYPE_DOUBLE: 0.1,
    Field.TYPE_ENUM: 1,
    Field.TYPE_INT32: -7,
    Field.TYPE_INT64: 2**63 - 1,
    Field.TYPE_STRING: 'a\n\r"\u2028😀',
}
WELL_KNOWN = {
    "Timestamp": {"seconds": 1_800_000_000, "nanos": 5000},
    "Duration": {"seconds": 3, "nanos": 500_000_000},
    "Value": {"list_value": {"values": [{"null_value": 0}, {"number_value": 1.5}]}},
    "Struct": {"a": {"b": [True, "c"]}},
}


def filled(descriptor):
    """The fields of a message in which every field is set, or the last of each oneof."""

    def one(field):
        inner = field.message_type
        return (WELL_KNOWN.get(inner.name) or filled(inner)) if inner else SCALARS[field.type]

    empty, fields = GetMessageClass(descriptor)(), {}
    for field in descriptor.fields:
        blank = getattr(empty, field.name)
        if isinstance(blank, Message | str | bytes | int | float):
            fields[field.name] = one(field)
        elif hasattr(blank, "keys"):
            fields[field.name] = {"key": one(field.message_type.fields_by_name["value"])}
        else:
            fields[field.name] = [one(field)] * 2
    return fields


def same(message):
    line = encode(message)
    return json.loads(line) == json_format.MessageToDict(message) and len(line.splitlines()) == 1


@pytest.mark.parametrize("name", METHODS)
def test_every_field_of_every_response(name):
    descriptor = METHODS[name].output_type
    assert same(GetMessageClass(descriptor)(**filled(descriptor)))


def test_edges():
    for field in Operation.DESCRIPTOR.oneofs_by_name["detail"].fields:
        assert same(Operation(**{field.name: filled(field.message_type)}))
    assert same(Operation(state=99, job={"exit_code": 0}, result={"null_value": 0}))
    for value in (math.nan, math.inf, -math.inf, 5e-324):
        assert same(Point(value=value))
    for seconds in (-62_135_596_800, -1, 0, 253_402_300_799):
        for nanos in (0, 1, 1000, 1_000_000, 999_999_999):
            assert same(Point(at={"seconds": seconds, "nanos": nanos}))
    for seconds, nanos in ((0, 0), (-3, 0), (0, -1000), (90, 120_000_000)):
        assert same(Operation(policy={"timeout": {"seconds": seconds, "nanos": nanos}}))
    assert repr(to_dict(Operation(input={"number_value": 30}))) == "{'input': 30}"


def test_maps_are_sorted_and_whole_numbers_in_values_have_no_fraction():
    keys = "hgfedcba"
    operation = Operation(tags=dict.fromkeys(keys, "x"))
    operation.input.struct_value.update({key: [30] for key in keys})
    fields = to_dict(operation)
    assert list(fields["tags"]) == sorted(keys)
    assert repr(fields["input"]) == repr({key: [30] for key in sorted(keys)})
