"""What callers make the server hold is bounded in total, on both ports, and harms only them."""

import asyncio
import contextlib
import json
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from runwatch import BadToken, Client, LimitExceeded, Overloaded
from runwatch.v1.worker_service_pb2 import CreateRequest
from runwatch_server.common.bounds import MIB, REQUEST_BYTES
from runwatch_server.kernel.fair_queue import current_workspace
from runwatch_server.rpc.memory import Quota
from runwatch_server.rpc.threads import SharedThread
from runwatch_server.transport.http import json_codec
from tests.bad_input import wire
from tests.bad_input.sizes import within
from tests.http.conftest import Site
from tests.http.http2 import Http2
from tests.http.test_connections import connect, rest_of
from tests.support.altered import tuned
from tests.support.api import METHODS, Api
from tests.support.servers import eventually, serving
from tests.support.web import Web, path_of

pytestmark = pytest.mark.slow

CREATE, GET, REPORT, WATCH = (path_of(METHODS[n]) for n in ("Create", "Get", "Report", "Watch"))
LARGE = {"string_value": "x" * 900_000}
# One caller gets 8 MiB of each quota, which is also room for 256 calls.
SMALL_QUOTAS = tuned(
    call_bytes=16 * MIB,
    large_message_bytes=16 * MIB,
    public_call_bytes=MIB,
    idle_http_bytes=MIB,
    brief_read_seconds=0.3,
)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("memory")
    site = Site(folder / "runwatch.db", folder, command=SMALL_QUOTAS)
    site.token = site.issue("*")
    with serving(site):
        yield site


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def neighbour(site, workspace):
    """Another workspace, with a token of its own."""
    with Api(site.address, "", site.issue(f"{workspace}-2")) as connected:
        yield connected


def head(path, length, token="", more=""):
    text = f"POST {path} HTTP/1.1\r\ncontent-type: application/json\r\ncontent-length: {length}\r\n"
    return f"{text}authorization: Bearer {token}\r\n{more}\r\n".encode()


def refused(site, method):
    return site.metric("runwatch_calls_total", method=method, reason="OVERLOADED")


def served(call):
    with contextlib.suppress(Overloaded):
        return call()


def closed(connection):
    connection.setblocking(False)
    try:
        return connection.recv(1) == b""
    except BlockingIOError:
        return False
    except ConnectionResetError:
        return True


def test_each_caller_leaves_as_much_free_as_it_holds():
    quota, held = Quota(64, "full"), []
    for caller in "abc":
        held.append(0)
        while served(lambda caller=caller: quota.require_room(caller, 1) or True):
            quota.add(caller, 1)
            held[-1] += 1
    assert held == [32, 16, 8]


def test_an_upload_without_a_token_is_refused_before_it_has_arrived(site):
    with connect(site, head(CREATE, REQUEST_BYTES) + b"{") as connection:
        assert b" 401 " in connection.recv(1000)
    with Http2(site) as caller:
        caller.call(CREATE, b"x", missing=MIB)
        eventually(lambda: caller.ended)


def test_an_early_refusal_reaches_every_kind_of_caller(site):
    body = b" " * REQUEST_BYTES
    closing = connect(site, head(CREATE, len(body), more="connection: close\r\n") + body)
    asking = connect(site, head(CREATE, len(body), more="expect: 100-continue\r\n"))
    for connection in (closing, asking):
        assert rest_of(connection).startswith(b"HTTP/1.1 401 ")
    with Web(site.url) as web, pytest.raises(BadToken):
        web.call("Create", spec={"input": "x" * 3_000_000})


def test_stalled_http_uploads_keep_out_only_large_requests_of_their_token(
    site, api, web, neighbour, stack
):
    before = refused(site, "Create")
    for _ in range(10):
        stack.enter_context(connect(site, head(CREATE, 4 * MIB, site.token) + b" " * (4 * MIB - 1)))
    eventually(lambda: refused(site, "Create") == before + 8)
    with pytest.raises(Overloaded, match="large requests"):
        web.call("Create", spec={"input": "x" * 900_000})
    assert web.call("Create", spec={})
    assert api.create()
    assert neighbour.create(input=LARGE)
    stack.close()
    eventually(lambda: served(lambda: api.create(input=LARGE)))


def test_stalled_grpc_uploads_keep_out_only_large_requests_of_their_token(site, api, neighbour):
    with Http2(site, site.token) as caller:
        for _ in range(40):
            caller.call(CREATE, b"x", missing=MIB)
        assert api.create()
        eventually(lambda: len(caller.ended) == 38)
        with pytest.raises(Overloaded):
            api.create(input=LARGE)
        assert neighbour.create(input=LARGE)
    eventually(lambda: served(lambda: api.create(input=LARGE)))


def test_a_stalled_grpc_upload_times_out(start_site):
    site = start_site(command=tuned(patience_seconds=0.2))
    with Http2(site) as caller:
        for path in (CREATE, WATCH, "/grpc.health.v1.Health/Check"):
            caller.call(path, b"x", missing=1)
        eventually(lambda: len(caller.ended) == 3)


def test_calls_that_need_no_token_are_bounded_and_keep_no_probe_out(site, api):
    with Http2(site) as uploader, Http2(site) as watcher:
        for _ in range(12):
            uploader.call("/grpc.health.v1.Health/Check", b"x", missing=MIB)
        eventually(lambda: len(uploader.ended) == 4)
        for _ in range(30):
            watcher.call("/grpc.health.v1.Health/Watch", b"")
        eventually(lambda: len(watcher.ended) >= 18)
        check = health_pb2_grpc.HealthStub(api.channel).Check
        assert check(health_pb2.HealthCheckRequest()).status == 1
        with pytest.raises(grpc.RpcError, match="at most 4 KiB"):
            check(health_pb2.HealthCheckRequest(service="x" * 5000))


def test_waits_count_with_their_requests(site, api, workspace):
    api.create("a")
    request = wire.request_for("Get", id="a", wait_seconds=100, scope={"workspace": workspace})
    before = refused(site, "Get")
    with Http2(site, site.token) as caller:
        for _ in range(10):
            caller.call(GET, request.SerializeToString() + within(15, data=b"x" * 3 * MIB))
        eventually(lambda: refused(site, "Get") >= before + 8)


def test_a_workspace_with_too_many_open_calls_keeps_no_other_out(site, api, workspace):
    request = wire.request_for("Watch", scope={"workspace": workspace}).SerializeToString()
    with Http2(site, site.token) as caller:
        for _ in range(300):
            caller.call(WATCH, request)
        eventually(lambda: len(caller.ended) >= 44)
        assert api.Create(scope={"workspace": f"{workspace}-2"})
    eventually(lambda: served(api.create))


@pytest.mark.parametrize("rpc", ["Get", "Watch", "/events", "JSON"])
def test_unread_responses_keep_out_only_large_reads_of_their_workspace(
    site, api, workspace, rpc, stack
):
    scope, other = {"workspace": workspace}, {"workspace": f"{workspace}-2"}
    large = {"id": "a", "generation": {"parameters": {"a": "x" * 900_000}}}
    api.Create(spec=large), api.Create(spec=large, scope=other), api.create("small")
    method = "Get" if rpc in ("Get", "JSON") else "Watch"
    fields = {"scope": scope} | ({"id": "a"} if method == "Get" else {})
    body, before = json.dumps(fields).encode(), refused(site, method)
    caller = stack.enter_context(Http2(site, site.token))
    events = f"GET /events?workspace={workspace} HTTP/1.1\r\nauthorization: Bearer {site.token}"
    for _ in range(20):
        if rpc == "JSON":
            stack.enter_context(connect(site, head(GET, len(body), site.token) + body))
        elif rpc == "/events":
            stack.enter_context(connect(site, f"{events}\r\n\r\n".encode()))
        else:
            caller.call(path_of(METHODS[rpc]), wire.request_for(rpc, **fields).SerializeToString())
    eventually(lambda: refused(site, method) == before + 11)
    with pytest.raises(Overloaded, match="not been read"):
        api.get("a")
    assert api.get("small")
    assert api.Get(id="a", scope=other)
    assert api.report("a", {"progress": {"current": 1}})
    stack.close()
    eventually(lambda: served(lambda: api.get("a")))


def test_behind_unread_responses_a_write_is_refused_before_it_is_made(site, api, workspace):
    api.create("a", generation={"parameters": {"a": "x" * 900_000}})
    with Http2(site, site.token) as caller:
        for step in range(1, 20):
            updates, scope = [{"progress": {"current": step}}], {"workspace": workspace}
            request = wire.request_for("Report", id="a", updates=updates, scope=scope)
            caller.call(REPORT, request.SerializeToString())
            eventually(lambda step=step: caller.ended or api.get("a").progress.current == step)
            if caller.ended:
                break
        # A write can be read just before its response counts, so one more may get through.
        assert 8 <= api.get("a").progress.current == step - 1 <= 12
        assert api.Create(scope={"workspace": f"{workspace}-2"})


def test_watchers_that_were_turned_away_get_their_event_in_the_end(site, api, workspace):
    api.create("a", generation={"parameters": {"a": "x" * 900_000}})
    with (
        Client(site.address, token=site.token, workspace=workspace) as rw,
        ThreadPoolExecutor(20) as pool,
    ):
        watches = [pool.submit(lambda: list(rw.watch(ids="a", until_done=True))) for _ in range(20)]
        eventually(lambda: site.metric("runwatch_watchers") == 20)
        api.Cancel(id="a")
        assert all(watch.result()[-1].operation.done for watch in watches)


def test_of_many_half_sent_heads_the_largest_are_cut(site, web, stack):
    patient = stack.enter_context(connect(site, b"GET /healthz HTTP/1.1\r\n"))
    half = b"GET / HTTP/1.1\r\nx: " + b"y" * 60_000
    many = [stack.enter_context(connect(site, half)) for _ in range(100)]
    eventually(lambda: sum(map(closed, many)) >= 84)
    assert web.call("WhoAmI")
    patient.sendall(b"connection: close\r\n\r\n")
    assert b"SERVING" in rest_of(patient)


def test_pipelined_requests_whose_answers_are_not_read_are_cut(site, web, stack):
    requests = b"GET / HTTP/1.1\r\nhost: a\r\n\r\n" * 2000
    many = [stack.enter_context(connect(site, requests)) for _ in range(40)]

    def was_reset(connection):
        try:
            connection.send(b"\r\n")
        except ConnectionError:
            return True
        return False

    eventually(lambda: sum(map(was_reset, many)) >= 20)
    assert web.call("WhoAmI")


def test_short_headers_count_for_the_memory_that_they_take(site):
    assert b"over 64 KiB" in rest_of(connect(site, b"GET / HTTP/1.1\r\n" + b"a:\r\n" * 3000))


def test_of_many_silent_tls_connections_the_oldest_are_cut(start_site, program, tmp_path, stack):
    key, cert = tmp_path / "key.pem", tmp_path / "cert.pem"
    make = "req -x509 -newkey ed25519 -nodes -subj /CN=a -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([program("openssl"), *make.split(), "-keyout", key, "-out", cert], check=True)
    command = tuned(idle_http_bytes=0, idle_tls_connections=10)
    site = start_site("--tls-cert", cert, "--tls-key", key, command=command)
    silent = [stack.enter_context(connect(site)) for _ in range(50)]
    eventually(lambda: all(map(closed, silent[:40])))
    trust = ssl.create_default_context(cafile=cert)
    with Web(site.url.replace("http", "https"), verify=trust) as web:
        id = web.call("Create", spec={"input": "x" * 900_000})["operation"]["id"]
        assert web.call("Get", id=id)["operation"]["input"] == "x" * 900_000
    # A reader that pauses makes the server repeat its writes. The answer ends with TLS's notice.
    body = json.dumps({"id": id}).encode()
    slow = trust.wrap_socket(connect(site), server_hostname="127.0.0.1", suppress_ragged_eofs=False)
    request = head(GET, len(body), more="host: localhost\r\nconnection: close\r\n")
    slow.sendall(request.replace(b"authorization: Bearer \r\n", b"") + body)
    eventually(lambda: site.metric("runwatch_calls_total", method="Get", reason="OK") == 2)
    assert b"x" * 900_000 in rest_of(slow)


@pytest.mark.parametrize("value", [b"0", b" -1", b"[]", b'""'])
def test_json_with_too_many_values_is_refused_undecoded(value, monkeypatch):
    monkeypatch.setattr(json_codec, "_DECODER", None)
    body = b'{"spec": {"input": [%s]}}' % b",".join([value] * (4_000_000 // (len(value) + 1)))
    with pytest.raises(LimitExceeded):
        json_codec._parse_large(CreateRequest, body)


@pytest.mark.parametrize("input", [[0] * 99, [[]] * 99, ['\\",0,0,0,0,0,0\\'] * 99, {"a": [None]}])
def test_the_size_of_json_is_never_overestimated(input):
    body = json.dumps({"spec": {"input": input}}).encode()
    assert json_codec._least_size(body) <= json_codec._parse(CreateRequest, body).ByteSize()


async def test_workspaces_take_turns_and_each_parse_is_validated_before_the_next():
    thread, jobs = SharedThread("test"), []

    async def call(workspace):
        current_workspace.set(workspace)
        await thread.parse(jobs.append, workspace)
        await thread.run(jobs.append, workspace.upper())

    # A job that is done at once may not suspend its caller, so the thread is held until all wait.
    free = threading.Event()
    calls = asyncio.gather(thread.run(free.wait), *map(call, "aaab"))
    await asyncio.sleep(0)
    free.set()
    await calls
    assert "".join(jobs) == "aAbBaAaA"
