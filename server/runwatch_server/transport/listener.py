"""The server's sockets: addresses and gRPC's transport options."""

import socket

import grpc

from runwatch.shared.address import Address, listen_on, parse_address
from runwatch.shared.errors import SetupError
from runwatch_server.settings import Settings

_PENDING_SECONDS = 300
_PENDING_CALLS = 100_000
_WINDOW_BYTES = 256 * 1024


def resolve(text: str, flag: str, example_port: int = 50051) -> Address:
    """Resolves HOST:PORT to one IP address. Given a name with two, gRPC would bind either."""
    host, port = parse_address(text, flag, example_port)
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise SetupError(f"{flag}: cannot resolve {host!r}: {error}") from None
    *_, socket_address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    return Address(str(socket_address[0]), port)


def require_free(address: Address) -> None:
    """Tries the address first, because gRPC's own error does not give the cause."""
    listen_on(address).close()


def new_server(settings: Settings) -> grpc.aio.Server:
    ping_ms = int(settings.ping_period * 1000)
    timeout_ms = int(settings.tuning.ping_timeout_seconds * 1000)
    return grpc.aio.server(
        options=[
            # With SO_REUSEPORT, a second server would silently share the port.
            ("grpc.so_reuseport", 0),
            # With gRPC's own limits, a burst of new streams is dropped with a bare CANCELLED.
            ("grpc.server.max_pending_requests", _PENDING_CALLS),
            ("grpc.server.max_pending_requests_hard_limit", _PENDING_CALLS),
            ("grpc.server_max_unrequested_time_in_server", _PENDING_SECONDS),
            # gRPC would otherwise grow each call's window to megabytes, and so take in a whole
            # request that no handler has asked for.
            ("grpc.http2.bdp_probe", 0),
            ("grpc.http2.lookahead_bytes", _WINDOW_BYTES),
            # Our pings find dead clients, whose sessions would otherwise keep their leases.
            # Theirs are welcome at any rate.
            ("grpc.keepalive_time_ms", ping_ms),
            ("grpc.keepalive_timeout_ms", timeout_ms),
            # Despite the keepalive guide, this is the one that bounds the wait for an answer.
            ("grpc.http2.ping_timeout_ms", timeout_ms),
            ("grpc.keepalive_permit_without_calls", 1),
            ("grpc.http2.max_pings_without_data", 0),
            ("grpc.http2.max_ping_strikes", 0),
        ]
    )


def bind(server: grpc.aio.Server, address: Address, tls: grpc.ServerCredentials | None) -> Address:
    """Binds the address and returns it, with the real port where 0 asked for a free one."""
    require_free(address)
    try:
        if tls is None:
            return address._replace(port=server.add_insecure_port(str(address)))
        return address._replace(port=server.add_secure_port(str(address), tls))
    except RuntimeError:
        raise SetupError(f"cannot listen on {address}: is another server starting there?") from None
