"""Ways in which a webhook's receiver misbehaves below HTTP.

Each takes the socket of a request that has been read. Return one from a `Receiver`'s `answer`:

    receiver.answer = lambda request: random.choice(broken_answers.ALL)

The endless ones go on until the sender hangs up.
"""

import os
import socket
import struct
import time

_OK = b"HTTP/1.1 200 OK\r\n"
_PROMISE = _OK + b"content-length: 100\r\n\r\n"
_DAMAGED_RECORD = b"\x17\x03\x03\x00\x20" + bytes(32)


def _reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    # Unlike close(), this does not wait for the handler's files, after which a FIN would go first.
    os.close(connection.detach())


def _repeat(connection, start, part, pause=0):
    connection.sendall(start)
    while True:
        connection.sendall(part)
        time.sleep(pause)


def damaged_tls_in_body(connection):
    connection.sendall(_PROMISE)
    damaged_tls(connection)


def short_body(connection):
    connection.sendall(_PROMISE + b"half")


def reset_in_body(connection):
    short_body(connection)
    _reset(connection)


def bad_chunk(connection):
    connection.sendall(_OK + b"transfer-encoding: chunked\r\n\r\nnot a size\r\n")


def endless_body(connection):
    _repeat(connection, _OK + b"transfer-encoding: chunked\r\n\r\n", b"1\r\nx\r\n" * 1000)


def trickled_body(connection):
    _repeat(connection, _OK + b"\r\n", b"x", pause=0.1)


def damaged_tls(connection):
    """Writes past the TLS layer. To a plain connection it is garbage."""
    os.write(connection.fileno(), _DAMAGED_RECORD)


def reset(connection):
    _reset(connection)


def hang_up(connection):
    pass


def garbage(connection):
    connection.sendall(bytes(range(256)) + b"\r\n\r\n")


def upgrade(connection):
    connection.sendall(b"HTTP/1.1 101 Switching Protocols\r\nupgrade: other\r\n\r\n")


def endless_headers(connection):
    _repeat(connection, _OK, b"more: headers\r\n" * 1000)


def endless_1xx(connection):
    _repeat(connection, b"", b"HTTP/1.1 100 Continue\r\n\r\n" * 1000)


def trickled_headers(connection):
    _repeat(connection, _OK + b"slow: ", b"x", pause=0.1)


# These say 200 before they break, so the delivery counts as made. A reset may overtake the 200.
DELIVERING = (damaged_tls_in_body, short_body, bad_chunk, endless_body, trickled_body)
FAILING = (
    *(damaged_tls, reset, hang_up, garbage, upgrade),
    *(endless_headers, endless_1xx, trickled_headers),
)
ALL = (*DELIVERING, reset_in_body, *FAILING)
