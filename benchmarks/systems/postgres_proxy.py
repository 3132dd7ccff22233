"""A proxy on loopback that delays what PostgreSQL is sent, and counts a writer's round trips."""

import contextlib
import queue
import socket
import sys
import threading
import time

# The message with which PostgreSQL ends an answer that leaves no transaction open.
_IDLE = b"Z\x00\x00\x00\x05I"
_LOCK = b"FOR UPDATE"


class PostgresProxy:
    def __init__(self, target_port, delay, port=0):
        # Seconds that are added to each round trip. They can be changed at any time.
        self.delay = delay
        # The round trips of each finished transaction, on connections that have taken a lock.
        self.round_trips = []
        self._target = ("127.0.0.1", target_port)
        self._listener = socket.create_server(("127.0.0.1", port))
        self.port = self._listener.getsockname()[1]
        self.thread = _spawn(self._accept)

    def close(self):
        with self._listener, contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                _spawn(_Link(self, client, socket.create_connection(self._target)).run)


class _Link:
    """A round trip begins when the client sends again after an answer.

    That count is exact if the delay is longer than the client takes to send a whole pipeline.
    """

    def __init__(self, proxy, client, server):
        self._proxy, self._client, self._server = proxy, client, server
        self._delayed = queue.SimpleQueue()
        self._round_trips, self._answered, self._locks = 0, True, False

    def run(self):
        with self._client, self._server:
            for end in (self._client, self._server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threads = _spawn(self._forward_requests), _spawn(self._forward_answers)
            for data in _received(self._client):
                self._round_trips += self._answered
                self._answered, self._locks = False, self._locks or _LOCK in data
                self._delayed.put((time.perf_counter() + self._proxy.delay, data))
            self._delayed.put(None)
            for thread in threads:
                thread.join()

    def _forward_requests(self):
        with contextlib.suppress(OSError):
            for due, data in iter(self._delayed.get, None):
                if (left := due - time.perf_counter()) > 0:
                    time.sleep(left)
                self._server.sendall(data)
            self._server.shutdown(socket.SHUT_RDWR)

    def _forward_answers(self):
        with contextlib.suppress(OSError):
            for data in _received(self._server):
                self._answered = True
                if data.endswith(_IDLE):
                    if self._locks and self._round_trips:
                        self._proxy.round_trips.append(self._round_trips)
                    self._round_trips = 0
                self._client.sendall(data)
            self._client.shutdown(socket.SHUT_RDWR)


def _received(end):
    with contextlib.suppress(OSError):
        while data := end.recv(1 << 18):
            yield data


def _spawn(function):
    thread = threading.Thread(target=function, daemon=True)
    thread.start()
    return thread


if __name__ == "__main__":
    address, target_port, delay = sys.argv[1:]
    PostgresProxy(int(target_port), float(delay), int(address.rpartition(":")[2])).thread.join()
