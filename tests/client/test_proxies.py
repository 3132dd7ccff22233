"""An HTTP proxy in the environment."""

import socket
import threading

import pytest

import runwatch
from runwatch._transport import proxies
from runwatch.cli import errors


@pytest.fixture
def proxy(monkeypatch):
    """A proxy that refuses every tunnel. It gives its address, and the requests that it got."""
    requests = []

    def refuse():
        while True:
            try:
                connection, _ = listener.accept()
            except OSError:
                return
            with connection:
                requests.append(connection.recv(4096))
                connection.sendall(b"HTTP/1.1 403 Forbidden\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=refuse, daemon=True).start()
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        for name in (*proxies._PROXY_VARIABLES, *proxies._EXEMPTION_VARIABLES):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", f"http://user:secret@{address}/")
        yield address, requests


@pytest.mark.parametrize("host", ["127.0.0.1", "LocalHost", "ipv4:127.0.0.1", "dns:///localhost"])
def test_loopback_is_direct(proxy, connect, server, host):
    rw = connect(f"{host}:{server.port}", retry_for=0)
    assert rw.wait(rw.create_run().id, timeout=0).state == "queued"
    assert not proxy[1]


def test_for_another_host_the_error_names_the_proxy_and_the_way_round(
    proxy, connect, server, monkeypatch
):
    monkeypatch.setattr(proxies, "is_local", lambda _: False)
    with pytest.raises(runwatch.Unreachable) as refusal:
        connect(server.address, retry_for=0).balance()
    assert proxy[1][0].startswith(f"CONNECT {server.address} ".encode())
    for message in (str(refusal.value), errors.about_call(refusal.value)):
        assert f"http_proxy sends calls through the proxy {proxy[0]}" in message
        assert "add 127.0.0.1 to no_proxy" in message
        assert "secret" not in message

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert not proxies.advice(server.address)
    assert not connect(server.address, retry_for=0).balance().metered


def test_which_addresses_are_this_machine():
    local = ["[::1]:1", "127.8.0.1:1", "0.0.0.0:1", "a.localhost.:1", "[::ffff:127.0.0.1]:1"]
    assert all(map(proxies.is_local, [*local, "unix:/run/runwatch"]))
    assert not any(map(proxies.is_local, ["192.0.2.1:1", "notlocalhost:1", "unix.example:1"]))
