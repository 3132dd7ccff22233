"""Each reason, as it arrives on the wire, has the code that docs/errors.md gives it."""

import contextlib
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from google.longrunning.operations_pb2_grpc import OperationsStub
from google.rpc.error_details_pb2 import BadRequest, ErrorInfo
from grpc_status import rpc_status

import runwatch
from tests.bad_input import manual, wire
from tests.bad_input.holding import write_lock
from tests.support import api as support
from tests.support.api import Api
from tests.support.servers import eventually

CODES = {reason: code for reason, code, *_ in manual.table("Reasons")}


@pytest.fixture(autouse=True)
def raw_errors(monkeypatch):
    """The catalogue's exceptions would bring their own codes."""
    monkeypatch.setattr(support, "refusal", lambda error: error)


def assert_refusal(error, reason, field="", facts=None):
    assert error.code().name == CODES[reason]
    details = rpc_status.from_call(error).details
    expected = [ErrorInfo(reason=reason, domain="runwatch", metadata=facts)]
    if field:
        expected.append(
            BadRequest(field_violations=[{"field": field, "description": error.details()}])
        )
    assert [
        type(want).FromString(got.value) for got, want in zip(details, expected, strict=True)
    ] == expected


@contextlib.contextmanager
def refusal(reason, field="", **facts):
    with pytest.raises(grpc.RpcError) as caught:
        yield caught
    assert_refusal(caught.value, reason, field, facts)


def test_invalid_field(api):
    with refusal("INVALID_FIELD", "decision"):
        api.Decide(id="a", key="a", decision=99)


def test_limit_exceeded(api):
    with refusal("LIMIT_EXCEEDED", "wait_seconds"):
        api.Get(id="a", wait_seconds=121)


def test_request_id_reused(api):
    api.Create(spec={"name": "a"}, request_id="a")
    with refusal("REQUEST_ID_REUSED", "request_id"):
        api.Create(spec={"name": "b"}, request_id="a")


def test_not_found(api):
    api.create("a", group_id="batch")
    with refusal("NOT_FOUND", id="batch") as caught:
        api.get("batch")
    assert "the id of a group" in caught.value.details()
    with refusal("NOT_FOUND", "group_id"):
        api.GetGroup(group_id="a")


def test_id_taken(api):
    api.create("a")
    with refusal("ID_TAKEN", "spec.id"):
        api.create("a", job={})


def test_already_done(api):
    api.Cancel(id=api.create("a").id)
    with refusal("ALREADY_DONE"):
        api.report("a", {"succeed": {}})


def test_wrong_state(api):
    api.create("a")
    with refusal("WRONG_STATE", "attempt"):
        api.report("a", {"start": {}}, attempt=2)


def test_claim_lost(api):
    token = api.Create(spec={"id": "a"}, lease={}).claim_token
    api.report("a", {"requeue": {}}, claim_token=token)
    with refusal("CLAIM_LOST", "claim_token"):
        api.report("a", {"start": {}}, claim_token=token)


def test_claim_required(api):
    api.Create(spec={"id": "a"}, lease={})
    with refusal("CLAIM_REQUIRED", "claim_token"):
        api.report("a", {"succeed": {}})


def test_insufficient_credits(api):
    api.Grant(points="1", request_id="a")
    field = "spec.generation.points_per_image"
    with refusal("INSUFFICIENT_CREDITS", field, quote="1.5", remaining="1"):
        api.create(generation={"points_per_image": "1.5"})


def test_log_replaced(api):
    with refusal("LOG_REPLACED"), api.Watch(after_revision=0, log_id="another") as stream:
        next(stream)


def test_unimplemented(api):
    with refusal("UNIMPLEMENTED"):
        OperationsStub(api.channel).DeleteOperation(wire.request_for("DeleteOperation"))


@pytest.mark.slow
def test_revision_ahead_and_revision_compacted(start_server):
    with Api(start_server("--keep-events", "1s").address) as api:
        api.create("a")
        with refusal("REVISION_AHEAD", revision="1"), api.Watch(after_revision=2) as stream:
            next(stream)
        eventually(lambda: api.ListEvents(id="a").truncated)
        with refusal("REVISION_COMPACTED", floor="1"), api.Watch(after_revision=0) as stream:
            next(stream)


@pytest.mark.slow
def test_bad_token_and_not_allowed(start_server):
    server = start_server()
    with Api(server.address, token=server.token("reader", "--allow", "read")) as api:
        with refusal("NOT_ALLOWED", permission="submit"):
            api.create()
        with refusal("NOT_ALLOWED", "scope.workspace"):
            api.List(scope={"workspace": "other"})
    with Api(server.address) as api, refusal("BAD_TOKEN", token="missing"):
        api.List()


@pytest.mark.slow
def test_overloaded(start_server):
    server, calls = start_server("--max-queue", "1"), []
    with Api(server.address) as api:
        with ThreadPoolExecutor(100) as pool, write_lock(server):
            eventually(
                lambda: calls.append(pool.submit(api.create)) or any(c.done() for c in calls)
            )
        refused = [call.exception() for call in calls if call.exception()]
        assert_refusal(refused[0], "OVERLOADED")
        assert len(api.list()) == len(calls) - len(refused)


@pytest.mark.slow
def test_internal_and_store_unavailable(start_server):
    server = start_server()
    with Api(server.address) as api:
        api.create("a")
        with contextlib.closing(sqlite3.connect(server.db, timeout=60)) as connection:
            connection.executescript("UPDATE operations SET record = x'ff'; DROP TABLE balances")
        with refusal("INTERNAL"):
            api.get("a")
        with refusal("STORE_UNAVAILABLE") as caught:
            api.GetBalance()
    assert "Traceback" in server.log
    assert "no such table" in server.log
    assert "table" not in caught.value.details()


@pytest.mark.slow
def test_shutting_down_and_unreachable(start_server):
    server = start_server()
    with Api(server.address) as api, api.Watch() as stream:
        next(stream)
        server.stop()
        with refusal("SHUTTING_DOWN"):
            list(stream)
    with (
        runwatch.Client(server.address, retry_for=0) as client,
        pytest.raises(runwatch.Unreachable) as caught,
    ):
        client.get("a")
    assert caught.value.code.name == CODES["UNREACHABLE"]
