"""Every RPC by its descriptor, and what holds for every answer."""

import contextlib
import json
import re
import urllib.parse

import grpc
import pytest
from google.longrunning import operations_proto_pb2
from google.protobuf.json_format import MessageToJson, Parse
from google.protobuf.message_factory import GetMessageClass

from runwatch.shared.errors import CallError, to_status
from tests.support import api as support

METHODS = support.METHODS | dict(
    operations_proto_pb2.DESCRIPTOR.services_by_name["Operations"].methods_by_name
)
REASONS = {
    error.reason: error
    for error in CallError.__subclasses__()
    if error.__module__ == CallError.__module__
}
# Past this, a default client turns some answers into RESOURCE_EXHAUSTED, at random.
METADATA_BYTES = 8192


def request_for(name, /, **fields):
    return GetMessageClass(METHODS[name].input_type)(**fields)


def send(api, name, request):
    """The responses to a message or to raw bytes; of a watch, those until it has caught up."""
    method = METHODS[name]
    data = request if isinstance(request, bytes) else request.SerializeToString()
    path = f"/{method.containing_service.full_name}/{name}"
    parse = GetMessageClass(method.output_type).FromString
    if method.server_streaming:
        with support.Stream(api.channel.unary_stream(path, None, parse)(data, 60)) as stream:
            return stream.until(lambda response: getattr(response, "synced", True))
    try:
        return [api.channel.unary_unary(path, None, parse)(data, 60)]
    except grpc.RpcError as error:
        raise support.refusal(error) from None


def assert_prints_as_json(message):
    text = MessageToJson(message)
    json.loads(text, parse_constant=pytest.fail)
    Parse(text, type(message)())


def assert_well_formed(refusal, name):
    """Its field exists in the RPC's request, and it fits into a default client's trailers."""
    owner = METHODS[name].input_type
    for step in re.sub(r"\[(\d+|['\"].*)\]", "", refusal.field).split(".") if refusal.field else ():
        assert step in owner.fields_by_name, refusal.field
        owner = owner.fields_by_name[step].message_type
    if refusal.reason in ("INVALID_FIELD", "LIMIT_EXCEEDED"):
        assert refusal.field
        assert refusal.field in refusal.message
    in_base64 = to_status(refusal).ByteSize() * 4 // 3
    other_headers = 512
    assert len(urllib.parse.quote(refusal.message)) + in_base64 + other_headers < METADATA_BYTES


def everything(api):
    """What a workspace holds. No test that compares it has a timer due or a machine up."""
    return api.list(), api.GetBalance().balance


@contextlib.contextmanager
def refused(api, error, field):
    """The block is refused with the field named, and changes nothing."""
    before = everything(api)
    with pytest.raises(error) as caught:
        yield caught
    assert caught.value.field == field, caught.value.message
    assert everything(api) == before


def is_malformed_id(text):
    return text != "*" and not re.fullmatch(r"[A-Za-z0-9._:-]{0,128}", text)
