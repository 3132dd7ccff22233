"""The Connect protocol gives what gRPC gives."""

import codecs
import gzip
import json
from contextlib import closing

import grpc
import pytest
from google.protobuf import json_format
from google.protobuf.message_factory import GetMessageClass

from runwatch import CallError, InvalidField, NotFound
from runwatch.v1.status_service_pb2 import GetRequest, GetResponse, WatchResponse
from runwatch_server.common.bounds import REQUEST_BYTES
from tests.access.calls import call, requests, served_methods
from tests.access.test_every_rpc import outline
from tests.lifecycle import work as w
from tests.support.api import METHODS, without_worker
from tests.support.web import frame, frames, path_of, refusal

GET, CREATE, WATCH = (path_of(METHODS[name]) for name in ("Get", "Create", "Watch"))
JSON = {"content-type": "application/json"}
STREAM = {"content-type": "application/connect+json"}


def over_http(web, method, fields, codec, token):
    """Like `calls.call`: the answer, a stream's first, or the refusal."""
    request, answer = (
        GetMessageClass(method.input_type)(**fields),
        GetMessageClass(method.output_type),
    )
    is_json, streaming = codec == "json", method.server_streaming
    body = json_format.MessageToJson(request).encode() if is_json else request.SerializeToString()
    kind = f"application/{'connect+' * streaming}{codec}"
    headers = {"content-type": kind, "authorization": f"Bearer {token}"}
    content = frame(body) if streaming else body
    with web.stream("POST", path_of(method), content=content, headers=headers) as response:
        if streaming:
            with closing(frames(response)) as messages:
                ended, body = next(messages)
            error = ended and json.loads(body)["error"]
        else:
            body = response.read()
            error = response.is_error and response.json()
    if error:
        assert response.headers["runwatch-reason"] == refusal(error).reason
        assert error["code"] == refusal(error).code.name.lower()
        return refusal(error)
    assert response.headers["content-type"] == kind
    return json_format.Parse(body, answer()) if is_json else answer.FromString(body)


@pytest.mark.slow
@pytest.mark.parametrize("codec", ["json", "proto"])
def test_every_rpc_answers_as_it_does_on_grpc(site, api, web, workspace, codec):
    ours, theirs = (site.issue(f"{workspace}-{side}") for side in "ab")
    with grpc.insecure_channel(site.address) as channel:
        methods, kinds = served_methods(channel), set()
        # In the second round, the calls find what those of the first have made.
        for name, fields in [*requests("any").items()] * 2:
            if name not in ("WhoAmI", "CreateTicket", "CreateWebhook", "ListWebhooks"):
                got = over_http(web, methods[name], fields, codec, ours)
                expected = call(channel, methods[name], fields, f"Bearer {theirs}")
                noise = f"{workspace}-.", r'(?<="actor": ")\w+', r"\b\w+_\w{20,}", r"[0-9a-f]{32}"
                assert outline(got, *noise) == outline(expected, *noise), name
                kinds.add(isinstance(got, CallError))
            assert over_http(web, methods[name], fields, codec, "rw_no").reason == "BAD_TOKEN"
    assert kinds == {True, False}


def test_whole_numbers_have_no_decimal_point(web):
    input = {"epochs": 30, "rate": 0.5, "deep": [[-1, 2**53, 1e300]]}
    web.call("Create", spec={"id": "a", "input": input})
    text = web.post(GET, json={"id": "a", "scope": {"workspace": web.workspace}}).text
    assert '"input":{"deep":[[-1,9007199254740992,1e300]],"epochs":30,"rate":0.5}' in text


def test_a_watch_in_json_has_events_as_objects_and_ends_with_an_empty_trailer(api, web):
    api.create("a", input={"string_value": "x"})
    api.report("a", w.PROGRESS, {"succeed": {"result": {"string_value": "é" * 50_000}}})
    asked = {"filter": {"ids": ["a"]}, "until_done": True, "scope": {"workspace": api.workspace}}
    for start in ({}, {"after_revision": 0}):
        body = frame(json.dumps(asked | start).encode())
        *messages, trailer = frames(web.post(WATCH, content=body, headers=STREAM))
        got = [json_format.Parse(text, WatchResponse()) for _, text in messages]
        assert [e for one in got for e in one.events] == [
            event for one in api.Watch(**asked, **start) for event in one.events
        ]
        assert got[-1].synced
        assert trailer == (2, b"{}")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('{"spec": {"policy": {"budgetUSD": "1"}}}', 'no field named "budgetUSD"'),
        ('{"spec": {}, "spec": {}}', "'spec' appears twice"),
        ('{"spec": {"input": {"user": 12345678901234567891}}}', "would be rounded"),
        ('{"spec": {"input": 1' + "0" * 400 + "}}", "would be rounded"),
        ('{"spec": {"input": NaN}}', "JSON cannot"),
        ('{"spec": {"name": "\\ud800"}}', "surrogate"),
        ('{"spec": {"input": "\\ud800"}}', "surrogate"),
        ('{"\\ud800": 1}', "in JSON"),
        ('{"spec": {"policy": {"timeout": "an hour"}}}', "Duration"),
        ('{"spec": 5}', "in JSON"),
        ('{"spec": {"input": ' + "[" * 100_000 + "}}", "too deep"),
        ("{'spec': {}}", "double quotes"),
        ("[]", "must be an object"),
        (b"\xff", "utf-8"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_json_is_refused_with_its_cause(web, body, cause):
    response = web.post(CREATE, content=body, headers=JSON)
    assert response.status_code == 400
    assert isinstance(error := refusal(response.json()), InvalidField)
    assert cause in error.message


def test_json_as_people_and_programs_write_it(api, web):
    operation = without_worker(api.create("a"))
    text = '{\r\n"id": "a", "wait_seconds": "0", "scope": {"workspace": "%s"}}\r\n' % api.workspace  # noqa: UP031
    plain = web.post(GET, content=text, headers=JSON)
    assert json_format.Parse(plain.text, GetResponse()).operation == operation
    for body, headers in [
        (codecs.BOM_UTF8 + text.encode(), {"content-type": "Application/JSON; charset=UTF-8"}),
        (gzip.compress(text.encode()), JSON | {"content-encoding": "gzip"}),
        (iter([text[:5].encode(), text[5:].encode()]), JSON),
    ]:
        assert web.post(GET, content=body, headers=headers).content == plain.content
    assert web.post(path_of(METHODS["WhoAmI"]), headers=JSON).json()["workspaces"] == ["*"]
    # This is how JavaScript prints 2 ** 60.
    web.call("Create", spec={"id": "b", "input": 1152921504606847000})
    assert api.get("b").input.number_value == 2**60


def test_the_largest_and_the_deepest_inputs_come_back(web):
    deep = 1
    for _ in range(24):
        deep = {"a": deep}
    for id, input in {"deep": deep, "long": "x" * (2**20 - 10), "many": [*range(5000)]}.items():
        web.call("Create", spec={"id": id, "input": input})
        assert web.call("Get", id=id)["operation"]["input"] == input


def test_a_request_over_the_limit_is_refused_however_it_comes(web):
    padded = b" " * REQUEST_BYTES + b"{}"
    for body, headers in [
        (padded, JSON),
        (iter([padded[:100], padded[100:]]), JSON),
        (gzip.compress(padded), JSON | {"content-encoding": "gzip"}),
    ]:
        response = web.post(GET, content=body, headers=headers)
        assert (response.status_code, response.headers["runwatch-reason"]) == (
            413,
            "LIMIT_EXCEEDED",
        )
    assert refusal(web.post(GET, content=padded[2:], headers=JSON).json()).field == "id"


@pytest.mark.parametrize(
    ("method", "path", "headers", "status", "cause"),
    [
        ("GET", CREATE, JSON, 405, "only POST"),
        ("POST", "/events", JSON, 405, "only GET"),
        ("POST", "/runwatch.v1.StatusService/get", JSON, 404, "nothing is at"),
        ("POST", CREATE, {}, 415, "curl --json"),
        ("POST", CREATE, {"content-type": "text/plain; application/json"}, 415, "curl --json"),
        ("POST", CREATE, {"content-type": "application/x-www-form-urlencoded"}, 415, "curl --json"),
        ("POST", WATCH, JSON, 415, "/events"),
        ("POST", CREATE, JSON | {"content-encoding": "br"}, 501, "use gzip"),
        ("POST", CREATE, JSON | {"content-encoding": "gzip"}, 400, "gzip"),
        ("POST", CREATE, JSON | {"connect-timeout-ms": "1s"}, 400, "whole number"),
    ],
)
def test_a_misshapen_request_changes_nothing(api, web, method, path, headers, status, cause):
    body = json.dumps({"spec": {}, "scope": {"workspace": api.workspace}})
    response = web.request(method, path, content=body, headers=headers)
    assert response.status_code == status
    assert cause in response.json()["message"]
    assert not api.list()


def test_a_stream_takes_one_framed_message_which_may_be_compressed(web):
    asked = json.dumps({"untilDone": True, "scope": {"workspace": web.workspace}}).encode()
    for body in (asked, b"", frame(asked) * 2, frame(asked)[:-1]):
        ((_, trailer),) = frames(web.post(WATCH, content=body, headers=STREAM))
        assert "one message" in json.loads(trailer)["error"]["message"]
    headers = STREAM | {"connect-content-encoding": "gzip"}
    *_, last = frames(web.post(WATCH, content=frame(gzip.compress(asked), 1), headers=headers))
    assert last == (2, b"{}")


def test_a_wait_answers_before_its_deadline_and_a_stream_ends_at_it(api, web):
    api.create("a")
    request = GetRequest(id="a", wait_seconds=100, scope={"workspace": api.workspace})
    headers = {"content-type": "application/proto", "connect-timeout-ms": "700"}
    response = web.post(GET, content=request.SerializeToString(), headers=headers)
    assert GetResponse.FromString(response.content).operation.id == "a"
    late = STREAM | {"connect-timeout-ms": "50"}
    *_, (_, trailer) = frames(web.post(WATCH, content=frame(b"{}"), headers=late))
    assert json.loads(trailer)["error"]["code"] == "deadline_exceeded"


def test_a_refusal_has_its_status_field_and_metadata(web):
    with pytest.raises(NotFound) as missing:
        web.call("Get", id="a")
    assert missing.value.metadata == {"id": "a"}
    assert web.post(GET, json={"id": "a"}).status_code == 404
    unknown = web.post(GET, json={}, headers={"authorization": ""})
    assert (unknown.status_code, unknown.headers["www-authenticate"]) == (401, "Bearer")
