"""The largest operation that is accepted can be read, listed, watched and ended by a client
that keeps gRPC's default limit of 4 MiB."""

import pytest

import runwatch
from runwatch.shared.errors import LimitExceeded
from runwatch.v1.operation_pb2 import Scope, State
from runwatch.v1.update_pb2 import Update
from runwatch.v1.worker_service_pb2 import OperationSpec
from runwatch_server import lifecycle
from runwatch_server.rpc.validation.specs import check_spec
from tests.bad_input import wire
from tests.bad_input.situations import HOUR, KINDS, image
from tests.bad_input.sizes import MIB, value_of_size
from tests.support.api import events_of

pytestmark = pytest.mark.slow

ID = "a" * 128
LABEL, TEXT = "😀" * 256, "😀" * 1024
PAYLOAD = value_of_size(MIB)
FAILURE = {"code": "a" * 128, "message": TEXT, "next_action": TEXT}
LEASE = {"worker": LABEL, "duration": HOUR}


def grow(api, kind):
    """Fills the operation until it takes not 100 bytes more. Gives the claim token."""
    tags = {LABEL[2:] + f"{n:02}": LABEL for n in range(64)}
    policy = {"max_attempts": 2, "retry_delay": {}, "cancel_grace": {}}
    spec = {"id": ID, "name": LABEL, "group_id": ID, "tags": tags, "policy": policy}
    detail = {"generation": {"image_count": 100}} if kind == "generation" else KINDS[kind]
    token = api.Create(spec=spec | detail | {"input": PAYLOAD}, lease=LEASE).claim_token
    api.report(ID, {"checkpoint": PAYLOAD}, claim_token=token)
    if kind == "generation":
        api.report(ID, *map(image, range(50)), claim_token=token)
    fits, too_long = 0, MIB
    while too_long - fits > 100:
        length = (fits + too_long) // 2
        try:
            api.report(ID, {"artifact": {"url": "x" * length}}, claim_token=token)
            fits = length
        except LimitExceeded:
            too_long = length
    full = api.report(ID, {"progress": {"message": TEXT}}, claim_token=token)
    assert full.ByteSize() > MIB
    return token


def retry(api, token):
    api.report(ID, {"fail": FAILURE | {"retryable": True}}, claim_token=token)
    claimed = api.Claim(lease=LEASE)
    assert claimed.checkpoint == claimed.operation.input == PAYLOAD
    return claimed.claim_token


def assert_readable(api, server, state):
    operation = api.get(ID)
    assert (operation.state, operation.input) == (State.Value(f"STATE_{state}"), PAYLOAD)
    wire.assert_prints_as_json(operation)
    operation.ClearField("input")
    assert operation in api.list()
    assert api.ListEvents(id=ID, newest_first=True).events[0].operation == operation
    for start in (None, operation.revision - 1):
        with api.Watch(filter={"ids": [ID]}, after_revision=start, until_done=True) as stream:
            assert [event.operation for event in events_of(stream)] == [operation]

    collection = f"workspaces/{api.workspace}/environments/main/operations"
    for name, asked in [("GetOperation", f"{collection}/{ID}"), ("ListOperations", collection)]:
        (response,) = wire.send(api, name, wire.request_for(name, name=asked))
        assert response.ByteSize() > MIB
    with runwatch.Client(server.address, workspace=api.workspace) as client:
        assert client.wait(ID, timeout=60).done
    return operation


@pytest.mark.parametrize(
    ("kind", "ending", "state"),
    [
        ("run", {"succeed": {"result": PAYLOAD}}, "SUCCEEDED"),
        ("job", {"exit": {"exit_code": 1, "result": PAYLOAD}}, "FAILED"),
        ("generation", {"fail": FAILURE}, "FAILED"),
    ],
    ids=KINDS,
)
def test_its_worker_can_end_it(api, each_server, kind, ending, state):
    token = retry(api, grow(api, kind))
    with api.Watch() as live:
        live.until(lambda response: response.synced)
        ended = api.report(ID, ending, claim_token=token)
        assert events_of(live.until(lambda response: response.events))[0].operation == ended
    assert assert_readable(api, each_server, state) == ended
    if kind == "generation":
        page = api.WaitImages(id=ID)
        assert (len(page.images), len(page.failed_images)) == (50, 50)


def test_a_cancel_and_its_timer_can_end_it(api, each_server):
    grow(api, "generation")
    api.Cancel(id=ID, reason=TEXT, on_behalf_of=LABEL)
    api.get(ID, wait_seconds=60)
    assert_readable(api, each_server, "CANCELLED")


def test_a_hundred_attempts_do_not_make_it_outgrow_a_message():
    """Claims and failures are never refused. No server, which would write 400 MiB for this."""
    spec = OperationSpec(
        id=ID,
        policy={"max_attempts": 100},
        generation={"image_count": 100, "parameters": {"a": "x" * (MIB - 1024)}},
    )
    check_spec(spec, "spec")
    record = lifecycle.create(spec, Scope(), 0).record
    failing = [Update(fail=FAILURE | {"retryable": True})]
    for _ in range(100):
        record = lifecycle.apply(record, lifecycle.TakeClaim("t", LABEL, 1), 0).record
        report = lifecycle.Report(failing, None, record.claim.token)
        record = lifecycle.apply(record, report, 0).record
    assert (len(record.operation.attempts), record.operation.done) == (100, True)
    # google.longrunning sends it twice, beside its result.
    assert 2 * record.operation.ByteSize() + MIB < 4 * MIB


def test_pages_and_watch_responses_are_cut_by_bytes(api):
    start = api.List().revision
    # Large ones among small ones, and far more than 4 MiB together.
    lengths = [10, 400_000, 10, MIB - 1024, 400_000, 10, MIB - 1024, MIB - 1024]
    ids = list(api.BatchCreate(specs=[{}] * len(lengths)).ids)
    with api.Watch(until_done=True, endings_only=True) as live:
        live.until(lambda response: response.synced)
        for id, length in zip(ids, lengths, strict=True):
            result = value_of_size(MIB) if length > 10 else None
            api.report(id, {"artifact": {"url": "x" * length}}, {"succeed": {"result": result}})
        assert [event.operation.id for event in events_of(live)] == ids

    assert [operation.id for operation in api.list()] == ids[::-1]
    for options in ({}, {"after_revision": start}):
        with api.Watch(until_done=True, endings_only=True, **options) as stream:
            assert [event.operation.id for event in events_of(stream)] == ids
