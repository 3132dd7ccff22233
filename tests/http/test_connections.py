"""The port's own life: starting, stopping, overload, and connections that are slow or too many."""

import contextlib
import re
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from runwatch import ShuttingDown
from tests.support.altered import faulty, has_few_files, tuned
from tests.support.servers import eventually, run_command
from tests.support.web import Web

POST = b"POST /runwatch.v1.StatusService/Get HTTP/1.1\r\nhost: localhost\r\n"
POST += b"content-type: application/json\r\n"


def connect(site, sent=b""):
    connection = socket.create_connection(("127.0.0.1", site.http_port), timeout=30)
    connection.sendall(sent)
    return connection


def rest_of(connection):
    received = b""
    with connection, contextlib.suppress(ConnectionResetError):
        while data := connection.recv(1 << 20):
            received += data
    return received


def test_long_headers_and_nonsense_are_refused_and_reach_no_log(site):
    assert b"over 64 KiB" in rest_of(connect(site, POST + b"x: " + b"y" * 66_000))
    assert b" 400 " in rest_of(connect(site, b"GET /events?ticket=hunter2 \x01 HTTP/1.1\r\n\r\n"))
    assert "hunter2" not in site.log


def test_whole_heads_and_trailers_are_limited_too(open_site):
    chunked = POST + b"transfer-encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n"
    for request in (POST + b"a:\r\n" * 3000 + b"\r\n", chunked + b"a:\r\n" * 3000):
        assert b"over 64 KiB" in rest_of(connect(open_site, request))


def test_pipelined_requests_are_answered_in_order(open_site):
    health = b"GET /healthz HTTP/1.1\r\nhost: localhost\r\n"
    requests = POST + b"content-length: 2\r\n\r\n{}" + health + b"connection: close\r\n\r\n"
    assert re.findall(rb"HTTP/1.1 (\d+)", rest_of(connect(open_site, requests))) == [b"400", b"200"]


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize(
    ("length", "body"),
    [
        (b"content-length: 12", b'{"id": "h2"}'),
        (b"transfer-encoding: chunked", b'c\r\n{"id": "h2"}\r\n0\r\n\r\n'),
    ],
)
def test_an_offer_to_upgrade_is_ignored_and_the_body_is_kept(open_site, length, body, split):
    head = POST + b"connection: Upgrade, HTTP2-Settings\r\nupgrade: h2c\r\n" + length + b"\r\n"
    last = b"HEAD /healthz HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n"
    if split:
        connection = connect(open_site, head + b"expect: 100-continue\r\n\r\n")
        assert b" 100 " in connection.recv(1000)
        connection.sendall(body + head + b"\r\n" + body + last)
    else:
        connection = connect(open_site, (head + b"\r\n" + body) * 2 + last)
    answers = rest_of(connection)
    assert answers.count(b"there is no operation h2 ") == 2
    assert answers.endswith(b"content-length: 21\r\nconnection: close\r\n\r\n")


def test_the_framing_of_small_chunks_does_not_count_as_headers(open_site):
    body = b'{"id": "chunky"}'.ljust(94_000)
    chunks = b"".join(b"1\r\n%c\r\n" % byte for byte in body) + b"0\r\n\r\n"
    head = POST + b"connection: close\r\ntransfer-encoding: chunked\r\n\r\n"
    assert b"there is no operation chunky" in rest_of(connect(open_site, head + chunks))


def test_the_port_is_no_proxy(open_site):
    request = b"CONNECT %s HTTP/1.1\r\n\r\n" % open_site.address.encode()
    assert b" 400 " in rest_of(connect(open_site, request))


def test_a_wait_ends_when_its_caller_hangs_up(open_site):
    with Web(open_site.url) as web:
        id = web.call("Create", spec={})["operation"]["id"]
    body = b'{"id": "%s", "waitSeconds": 120}' % id.encode()
    with connect(open_site, POST + b"content-length: %d\r\n\r\n%s" % (len(body), body)):
        eventually(lambda: open_site.metric("runwatch_watchers"))
    eventually(lambda: not open_site.metric("runwatch_watchers"))


@pytest.mark.slow
def test_idle_and_slow_connections_are_cut_but_not_a_wait_or_a_stream(start_site):
    site = start_site(command=tuned(patience_seconds=0.5))
    unfinished = b"", POST, POST + b"content-length: 2\r\n\r\n{", POST + b"\r\n" + POST
    slow = [connect(site, sent) for sent in unfinished]
    deaf = connect(site, b"GET /events?group=big HTTP/1.1\r\nhost: localhost\r\n\r\n")
    with deaf, Web(site.url) as web, web.listen("/events", name="a") as blocks:
        eventually(lambda: site.metric("runwatch_watchers") == 2)
        for _ in range(20):
            large = {"group_id": "big", "generation": {"parameters": {"a": "x" * 900_000}}}
            id = web.call("Create", spec=large)["operation"]["id"]
        assert web.call("Get", id=id, waitSeconds=1)["operation"]["id"] == id
        assert [rest_of(connection)[9:12] for connection in slow] == [b"", b"", b"", b"400"]
        eventually(lambda: site.metric("runwatch_watchers") == 1)
        web.call("Create", spec={"name": "a"})
        assert next(block for block in blocks if block.data).data["operation"]["name"] == "a"


@pytest.mark.slow
def test_a_slow_reader_of_a_stream_or_of_an_answer_is_not_cut(start_site):
    site = start_site(command=tuned(patience_seconds=1))
    large = {"generation": {"parameters": {"a": "x" * 900_000}}, "input": "x" * 900_000}
    with Web(site.url) as web:
        for id in "abcdefgh":
            web.call("Create", spec={"id": id, "group_id": "g", **large})
        web.call("CancelGroup", group_id="g")

    def read_slowly(request):
        connection, received = connect(site, request), b""
        for _ in range(50):
            received += connection.recv(30_000)
            time.sleep(0.05)
        return received + rest_of(connection)

    stream = b"GET /events?group=g&until_done HTTP/1.0\r\nhost: localhost\r\n\r\n"
    get = POST + b'connection: close\r\ncontent-length: 11\r\n\r\n{"id": "a"}'
    with ThreadPoolExecutor() as pool:
        events, answer = pool.map(read_slowly, [stream, get])
    assert b"event: done" in events[-100:]
    assert answer.endswith(b"}\n")


@pytest.mark.slow
def test_connections_beyond_the_file_limit_leave_room_for_the_rest(start_site):
    site = start_site(command=faulty(has_few_files))
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(connect(site)) for _ in range(150)]
        assert rest_of(connect(site)) == b""
        held[-1].sendall(b"GET /healthz HTTP/1.0\r\nhost: localhost\r\n\r\n")
        assert b"SERVING" in rest_of(held[-1])
        assert run_command("create", RUNWATCH_ADDRESS=site.address).stdout


@pytest.mark.slow
def test_a_stop_ends_waits_and_streams_with_a_reason(start_site):
    site = start_site()
    with Web(site.url) as web, ThreadPoolExecutor() as pool, connect(site), connect(site, POST):
        web.call("Create", spec={"id": "a"})
        waiting = pool.submit(web.call, "Get", id="a", waitSeconds=120)
        with web.listen("/events") as blocks:
            eventually(lambda: site.metric("runwatch_watchers") == 2)
            assert site.stop() == 0
            last = list(blocks)[-1]
        # Without an id of its own, it leaves EventSource to resume from the last event.
        assert (last.event, last.data["reason"], last.id) == ("refusal", "SHUTTING_DOWN", None)
        assert isinstance(waiting.exception(), ShuttingDown)


@pytest.mark.slow
def test_a_port_that_cannot_be_used_is_named(site, tmp_path):
    flags = "serve", "--db", tmp_path / "a.db", "--listen", "127.0.0.1:0", "--http-listen"
    for address, cause in {
        site.url[7:]: "Address already in use",
        "0.0.0.0:0": "beyond loopback, with no token",
        "8080": "--http-listen is '8080'; write HOST:PORT, such as 127.0.0.1:8080",
    }.items():
        refused = run_command(*flags, address, check=False)
        assert refused.returncode == 1
        assert cause in refused.stderr


@pytest.mark.slow
def test_a_temporary_server_tells_its_http_address():
    command = [sys.executable, "-m", "runwatch_server.temporary", "--http-listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdin=-1, stdout=-1, text=True) as server:
        assert "listening on" in server.stdout.readline()
        with Web(server.stdout.readline().split()[-1]) as web:
            assert web.call("WhoAmI")["permissions"][-1] == "admin"
    assert server.returncode == 0


@pytest.mark.slow
def test_a_server_without_the_port_does_not_import_uvicorn():
    code = "import sys, runwatch_server.app; sys.exit('uvicorn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
