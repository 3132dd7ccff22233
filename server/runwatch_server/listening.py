"""The server's sockets: addresses, TLS and gRPC's transport options."""

import codecs
import ipaddress
import socket
import ssl
from pathlib import Path
from typing import NamedTuple

import grpc

from runwatch_server.problems import SetupError
from runwatch_server.settings import Settings

_PENDING_SECONDS = 300
_PENDING_CALLS = 100_000
_PING_TIMEOUT_MS = 20_000


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def loopback(self) -> bool:
        return ipaddress.ip_address(self.host).is_loopback


def resolve(text: str, flag: str) -> Address:
    """To one IP address: given a name with two, gRPC is content if either is free."""
    host, _, port = text.strip().rpartition(":")
    if not (host and port.isascii() and port.isdigit() and int(port) < 1 << 16):
        raise SetupError(f"{flag} is {text!r}; write HOST:PORT, such as 127.0.0.1:50051")
    try:
        found = socket.getaddrinfo(host.strip("[]"), None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise SetupError(f"{flag}: cannot resolve {host!r}: {error}") from None
    *_, socket_address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    return Address(str(socket_address[0]), int(port))


def require_free(address: Address) -> None:
    """gRPC's own error does not give the cause."""
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        socket.create_server(address, family=family).close()
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0]
        raise SetupError(f"cannot listen on {address}: {cause}") from None


def new_server(settings: Settings) -> grpc.aio.Server:
    ping_ms = int(settings.ping_period * 1000)
    return grpc.aio.server(
        options=[
            # Or a second server would silently share the port.
            ("grpc.so_reuseport", 0),
            # Or a burst of new streams is dropped with a bare CANCELLED.
            ("grpc.server.max_pending_requests", _PENDING_CALLS),
            ("grpc.server.max_pending_requests_hard_limit", _PENDING_CALLS),
            ("grpc.server_max_unrequested_time_in_server", _PENDING_SECONDS),
            # Our pings find dead clients; theirs are welcome at any rate.
            ("grpc.keepalive_time_ms", ping_ms),
            ("grpc.keepalive_timeout_ms", _PING_TIMEOUT_MS),
            # Despite the keepalive guide, this is the one that bounds the wait for an answer.
            ("grpc.http2.ping_timeout_ms", _PING_TIMEOUT_MS),
            ("grpc.keepalive_permit_without_calls", 1),
            ("grpc.http2.max_pings_without_data", 0),
            ("grpc.http2.max_ping_strikes", 0),
        ]
    )


def bind(server: grpc.aio.Server, address: Address, tls: grpc.ServerCredentials | None) -> Address:
    """Gives the address with the real port, where 0 asked for a free one."""
    require_free(address)
    try:
        if tls is None:
            return address._replace(port=server.add_insecure_port(str(address)))
        return address._replace(port=server.add_secure_port(str(address), tls))
    except RuntimeError:
        raise SetupError(f"cannot listen on {address}: is another server starting there?") from None


def credentials(settings: Settings) -> grpc.ServerCredentials | None:
    cert, key, client_ca = settings.tls_cert, settings.tls_key, settings.tls_client_ca
    if not (cert or key or client_ca):
        return None
    if not (cert and key):
        raise SetupError("TLS needs both --tls-cert and --tls-key")
    # gRPC takes any bytes, and then fails without saying why.
    trial = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    pair, authority = (_pem(key), _pem(cert)), _pem(client_ca) if client_ca else None
    try:
        trial.load_cert_chain(cert, key, password="")
    except ssl.SSLError:
        raise SetupError(
            f"{cert} and {key} are not a PEM certificate and its unencrypted key"
        ) from None
    try:
        if client_ca:
            trial.load_verify_locations(client_ca)
    except ssl.SSLError:
        raise SetupError(f"{client_ca} holds no PEM certificate") from None
    return grpc.ssl_server_credentials([pair], authority, require_client_auth=bool(authority))


def _pem(path: Path) -> bytes:
    try:
        # Unlike the trial, gRPC cannot read past a byte-order mark.
        return path.read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}") from None
