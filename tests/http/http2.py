"""A gRPC caller in bare HTTP/2, which can stop in the middle of a request and take no answer."""

import contextlib
import socket
import struct
import threading
from collections import Counter

_DATA, _HEADERS, _RESET, _SETTINGS, _PING, _WINDOW = 0, 1, 3, 4, 6, 8
_END = _ACK = 1
_END_HEADERS = _INITIAL_WINDOW = 4
_FIRST_WINDOW = 65_535


class Http2:
    """It keeps to the server's flow control, answers its pings, and lets it send no message."""

    def __init__(self, server, token=""):
        self.ended = set()
        self._token, self._stream = token, -1
        self._initial, self._credit = _FIRST_WINDOW, Counter()
        self._changed, self._sending = threading.Condition(), threading.Lock()
        self._socket = socket.create_connection(("127.0.0.1", server.port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        self._send(_SETTINGS, 0, 0, struct.pack(">HI", _INITIAL_WINDOW, 0))
        threading.Thread(target=self._listen, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def call(self, path, message, *, missing=0):
        """Sends a request, but for its last bytes, unless the server ends the call before."""
        self._stream = stream = self._stream + 2
        headers = {":method": "POST", ":scheme": "http", ":path": path, ":authority": "localhost"}
        headers |= {"content-type": "application/grpc", "te": "trailers"}
        headers |= {"authorization": f"Bearer {self._token}"} if self._token else {}
        block = "".join(f"\0{len(k):c}{k}{len(v):c}{v}" for k, v in headers.items())
        self._send(_HEADERS, _END_HEADERS, stream, block.encode())
        rest = memoryview(struct.pack(">BI", 0, len(message) + missing) + message)
        while rest:
            with self._changed:
                assert self._changed.wait_for(lambda: stream in self.ended or self._room(), 20)
                if stream in self.ended:
                    return
                size = min(self._room(), len(rest))
                self._credit.subtract({0: size, stream: size})
            piece, rest = rest[:size], rest[size:]
            self._send(_DATA, 0 if rest or missing else _END, stream, piece)

    def _room(self):
        windows = _FIRST_WINDOW + self._credit[0], self._initial + self._credit[self._stream]
        return max(0, min(16_384, *windows))

    def _send(self, kind, flags, stream, payload=b""):
        head = len(payload).to_bytes(3) + struct.pack(">BBI", kind, flags, stream)
        with self._sending:
            self._socket.sendall(head + payload)

    def _listen(self):
        with contextlib.suppress(OSError), self._socket.makefile("rb") as frames:
            while head := frames.read(9):
                kind, flags, stream = struct.unpack(">BBI", head[3:])
                payload = frames.read(int.from_bytes(head[:3]))
                with self._changed:
                    if kind in (_SETTINGS, _PING) and not flags & _ACK:
                        self._send(kind, _ACK, 0, payload if kind == _PING else b"")
                    if kind == _SETTINGS:
                        settings = dict(struct.iter_unpack(">HI", payload))
                        self._initial = settings.get(_INITIAL_WINDOW, self._initial)
                    elif kind == _WINDOW:
                        self._credit[stream] += int.from_bytes(payload)
                    elif kind == _RESET or (kind == _HEADERS and flags & _END):
                        self.ended.add(stream)
                    self._changed.notify_all()
