"""Far past a limit, the refusal comes without the server's memory running out."""

import functools
import resource
import sys

import grpc
import psutil
import pytest

from runwatch.shared.errors import InvalidField, LimitExceeded, NotFound
from tests.bad_input import wire
from tests.bad_input.sizes import MIB, within
from tests.support.api import Api

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps another process's memory"),
]

# protobuf needs 230 MiB to parse the two million empty specs that fit into one request.
HEADROOM = 400 * MIB
FULL = 4 * MIB - 1024
TEXT = b"a" * FULL


def empty_items(number):
    return within(number, data=b"") * (FULL // 2)


def deep_list():
    return functools.reduce(lambda data, _: within(6, 1, data=data), range(5000), b"")


def many_tags():
    return b"".join(within(4, 1, data=b"%d" % n) for n in range(200_000))


def text_in(name, **fields):
    return name, lambda: wire.request_for(name, **fields)


LONG = TEXT.decode()
# By the field that is named: the RPC, and what makes its request.
REQUESTS = {
    "id": text_in("Get", id=LONG),
    "scope.workspace": text_in("Watch", scope={"workspace": LONG}),
    "spec.name": text_in("Create", spec={"name": LONG}),
    "points": text_in("Grant", points="9" * FULL),
    "spec": text_in("Create", spec={"run": {"approval": {"key": "a", "prompt": LONG}}}),
    "spec.generation.image_count": text_in(
        "Create", spec={"generation": {"image_count": 2**31 - 1}}
    ),
    "page_size": text_in("List", page_size=2**31 - 1),
    "lease.duration": text_in("Claim", lease={"duration": {"seconds": 2**63 - 1}}),
    "specs": ("BatchCreate", lambda: empty_items(1)),
    "reports": ("BatchReport", lambda: empty_items(1)),
    "claim_tokens": ("Heartbeat", lambda: empty_items(1)),
    "updates": ("Report", lambda: within(1, data=b"a") + empty_items(3)),
    "filter.ids": ("Watch", lambda: within(1, data=empty_items(1))),
    "spec.tags": ("Create", lambda: within(1, data=many_tags())),
    "spec.input": ("Create", lambda: within(1, 5, 6, data=empty_items(1))),
}


@pytest.fixture
def capped(start_server):
    server = start_server()
    with Api(server.address) as api:
        api.create("a")
        cap = psutil.Process(server.process.pid).memory_info().data + HEADROOM
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (cap, cap))
        yield api
        assert api.Cancel(id="a").operation.cancel_requested
    assert "Traceback" not in server.log


def test_a_request_that_is_full_of_one_field_is_refused(capped):
    for field, (name, make) in REQUESTS.items():
        with pytest.raises(LimitExceeded) as caught:
            wire.send(capped, name, make())
        assert caught.value.field.startswith(field)
    with pytest.raises(InvalidField, match="nested far over 24 deep"):
        wire.send(capped, "Create", within(1, 5, data=deep_list()))
    with pytest.raises(InvalidField, match="page_token"):
        capped.List(page_token=LONG)


def test_refused_requests_do_not_pile_up(capped):
    for _ in range(HEADROOM // FULL // 2 + 5):
        with pytest.raises(NotFound):
            capped.report("b", {"artifact": {"url": LONG}})
        outcomes = capped.BatchReport(reports=[{"id": LONG}]).outcomes
        assert [outcome.reason for outcome in outcomes] == ["LIMIT_EXCEEDED"]


@pytest.mark.parametrize("compression", [grpc.Compression.NoCompression, grpc.Compression.Gzip])
def test_grpc_itself_refuses_a_request_over_4_mib(capped, compression):
    get = capped.channel.unary_unary("/runwatch.v1.StatusService/Get")
    for size, code in [
        (4 * MIB, grpc.StatusCode.INVALID_ARGUMENT),
        (4 * MIB + 1, grpc.StatusCode.RESOURCE_EXHAUSTED),
        (64 * MIB, grpc.StatusCode.RESOURCE_EXHAUSTED),
    ]:
        with pytest.raises(grpc.RpcError) as caught:
            get(within(1, data=b"a" * (size - 5)), 60, compression=compression)
        assert caught.value.code() == code


def test_a_small_batch_may_make_more_events_than_memory_holds(capped):
    capped.report("a", {"artifact": {"url": "x" * (MIB - 1024)}})
    steps = [{"id": "a", "updates": [{"progress": {"current": n}}]} for n in range(1, 201)]
    outcomes = capped.BatchReport(reports=[*steps[:100], {"id": "a"}, *steps[100:]]).outcomes
    assert outcomes.pop(100).reason == "INVALID_FIELD"
    assert [outcome.revision for outcome in outcomes] == list(range(3, 203))
    assert capped.get("a").progress.current == 200
