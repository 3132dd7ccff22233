"""TLS and mutual TLS, with the certificates and the commands of docs/access.md."""

import codecs
import shutil
import ssl
from contextlib import suppress
from types import SimpleNamespace

import httpx
import pytest

from runwatch import AsyncClient, BadToken, Client, InvalidField, Unreachable
from runwatch.shared.errors import SetupError
from runwatch_server.transport.tls import Tls
from tests.support import processes
from tests.support.docs import blocks
from tests.support.servers import RUNWATCH, Server, clean_environment, eventually, serving
from tests.support.shell import run_script
from tests.support.web import Web, WebServer

TOKENS, CERTIFICATES, SERVE, CONNECT = blocks("docs/access.md", "sh")


@pytest.fixture(scope="module")
def files(tmp_path_factory, program):
    folder = tmp_path_factory.mktemp("tls")
    (folder / "strangers").mkdir()
    for place in (folder, folder / "strangers"):
        run_script(CERTIFICATES, place, program("openssl"))
    lock = "openssl pkey -in client.key -aes128 -passout pass:word"
    run_script(f"{lock} -out locked.key; {lock} -traditional -out locked-old.key", folder)
    lines = (folder / "client.key").read_text().splitlines(keepends=True)
    (folder / "damaged.key").write_text("".join(lines[:1] + lines[2:]))
    return folder


@pytest.fixture(scope="module")
def mutual(files):
    assert "gpu-workers workspaces=research" in run_script(TOKENS, files)
    flags = [word if word.startswith("--") else files / word for word in SERVE.split()[2:]]
    server = Server(files / "runwatch.db", files, *flags)
    try:
        yield server.start()
    finally:
        server.kill()


@pytest.fixture
def identity(files, mutual):
    return {
        "token": (files / "admin.token").read_text(),
        "tls_ca": files / "ca.pem",
        "tls_cert": files / "client.pem",
        "tls_key": files / "client.key",
    }


@pytest.mark.slow
async def test_both_clients_and_the_command_line_speak_mutual_tls(files, mutual, identity):
    with Client(mutual.address, **identity) as rw:
        id = rw.create_run().id
        assert id in run_script(CONNECT.replace("127.0.0.1:50051", mutual.address), files)
        rw.cancel(id)
        assert rw.wait(id).state == "cancelled"
    async with AsyncClient(mutual.address, **identity) as rw:
        assert (await rw.wait(id)).state == "cancelled"


@pytest.mark.slow
def test_mutual_tls_takes_no_other_connection_and_still_needs_a_token(files, mutual, identity):
    strangers = files / "strangers"
    for change, refusal in [
        ({"tls": False}, Unreachable),
        ({"tls_cert": None, "tls_key": None}, Unreachable),
        ({"tls_cert": strangers / "client.pem", "tls_key": strangers / "client.key"}, Unreachable),
        ({"tls_ca": strangers / "ca.pem"}, Unreachable),
        ({"token": (files / "workers.token").read_text()}, BadToken),
    ]:
        with Client(mutual.address, retry_for=0, **identity | change) as rw, pytest.raises(refusal):
            rw.balance()


@pytest.mark.slow
def test_tls_alone_asks_for_no_certificate_and_reads_files_saved_on_windows(
    files, start_server, tmp_path
):
    for name in ("server.pem", "server.key", "ca.pem"):
        text = (files / name).read_bytes().replace(b"\n", b"\r\n")
        (tmp_path / name).write_bytes(codecs.BOM_UTF8 + text)
    server = start_server(
        RUNWATCH_SERVER_TLS_CERT=str(tmp_path / "server.pem"),
        RUNWATCH_SERVER_TLS_KEY=str(tmp_path / "server.key"),
    )
    with Client(server.address, tls_ca=tmp_path / "ca.pem", retry_for=0) as rw:
        assert rw.create_run().state == "queued"


@pytest.mark.slow
def test_both_ports_take_up_renewed_files_and_keep_their_connections(files, tmp_path):
    old, new = files, files / "strangers"
    for name in ("server.pem", "server.key", "ca.pem"):
        shutil.copy(old / name, tmp_path)
    flags = [word if word.startswith("--") else tmp_path / word for word in SERVE.split()[2:]]
    server = WebServer(tmp_path / "runwatch.db", tmp_path, *flags)

    def over_grpc(trusting, being):
        pair = {"tls_cert": being / "client.pem", "tls_key": being / "client.key"}
        return Client(server.address, retry_for=0, tls_ca=trusting / "ca.pem", **pair)

    def over_http(trusting, being):
        context = ssl.create_default_context(cafile=trusting / "ca.pem")
        context.load_cert_chain(being / "client.pem", being / "client.key")
        return Web(server.url.replace("http:", "https:"), verify=context)

    def ports_that_take(trusting, being):
        ports = set()
        with over_grpc(trusting, being) as rw, suppress(Unreachable):
            rw.balance()
            ports.add("grpc")
        with over_http(trusting, being) as web, suppress(httpx.TransportError):
            web.call("WhoAmI")
            ports.add("http")
        return ports

    with serving(server), over_http(old, old) as web, web.listen("/events") as heard:
        shutil.copy(new / "server.pem", tmp_path)
        eventually(lambda: "keeping the old TLS certificate" in server.log)
        assert ports_that_take(old, old) == {"grpc", "http"}
        for name in ("ca.pem", "server.key"):
            shutil.copy(new / name, tmp_path)
        eventually(lambda: "took up the renewed" in server.log)
        assert ports_that_take(new, new) == {"grpc", "http"}
        assert ports_that_take(old, new) == ports_that_take(new, old) == set()
        with over_grpc(new, new) as rw:
            id = rw.create_run().id
        assert next(block.data for block in heard if block.data)["operation"]["id"] == id


@pytest.mark.parametrize(
    ("cert", "key", "client_ca", "cause"),
    [
        ("server.pem", None, None, "needs both --tls-cert and --tls-key"),
        (None, None, "ca.pem", "needs both --tls-cert and --tls-key"),
        ("missing.pem", "server.key", None, "cannot read .*missing.pem: No such file"),
        ("server.pem", "client.key", None, "client.key is not the key of the certificate"),
        ("server.key", "server.pem", None, "the two are swapped"),
        ("server.pem", "locked.key", None, "locked.key is encrypted"),
        ("server.pem", "server.key", "ca.key", "ca.key holds no PEM certificate"),
    ],
)
def test_unusable_files_are_refused_with_the_cause(files, cert, key, client_ca, cause):
    cert, key, client_ca = (name and files / name for name in (cert, key, client_ca))
    with pytest.raises(SetupError, match=cause):
        Tls.of(SimpleNamespace(tls_cert=cert, tls_key=key, tls_client_ca=client_ca))


@pytest.mark.parametrize(
    ("change", "field", "cause"),
    [
        ({"tls_key": "locked.key"}, "tls_key", "is encrypted; decrypt it"),
        ({"tls_key": "locked-old.key"}, "tls_key", "is encrypted; decrypt it"),
        ({"tls_key": "client.pem", "tls_cert": "client.key"}, "tls_key", "the two are swapped"),
        ({"tls_key": "server.key"}, "tls_key", "is not the key of the certificate"),
        ({"tls_key": "client.pem"}, "tls_key", "holds no PEM private key"),
        ({"tls_key": "damaged.key"}, "tls_key", "is damaged"),
        ({"tls_cert": "client.key"}, "tls_cert", "no PEM certificate, but a private key"),
        ({"tls_ca": "ca.key"}, "tls_ca", "no PEM certificate, but a private key"),
    ],
)
def test_a_clients_unusable_files_are_refused_with_the_cause(files, change, field, cause):
    names = {"tls_ca": "ca.pem", "tls_cert": "client.pem", "tls_key": "client.key"} | change
    for client in (Client, AsyncClient):
        with pytest.raises(InvalidField, match=cause) as refusal:
            client(**{argument: files / name for argument, name in names.items()})
        assert refusal.value.field == field


@pytest.mark.slow
def test_the_command_line_says_so_too(files, closed_port):
    command = [
        RUNWATCH,
        "list",
        "--address",
        f"127.0.0.1:{closed_port}",
        "--tls-cert",
        "client.pem",
    ]
    ended = processes.run(command, cwd=files, env=clean_environment(RUNWATCH_TLS_KEY="locked.key"))
    assert (ended.returncode, "--tls-key: locked.key is encrypted" in ended.stderr) == (2, True)
