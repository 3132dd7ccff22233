"""A TCP proxy on loopback that misbehaves on request, as load balancers do."""

import contextlib
import socket
import struct
import threading


class _Link:
    def __init__(self, client, server):
        self.sockets = (client, server)
        self.passes_requests = self.passes_answers = True
        self.last_words = None

    def start(self):
        for source, target in (self.sockets, self.sockets[::-1]):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._pump, args=(source, target), daemon=True).start()

    def _pump(self, source, target):
        with source, contextlib.suppress(OSError):
            while data := source.recv(65536):
                if self.last_words and source is self.sockets[0] and self.last_words in data:
                    self.passes_answers = False
                if self.passes_requests if source is self.sockets[0] else self.passes_answers:
                    target.sendall(data)
        self.reset()

    def reset(self):
        for end in self.sockets:
            with contextlib.suppress(OSError):
                end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                # Wakes the end's pump, whose close then sends a reset.
                end.shutdown(socket.SHUT_RD)


class Proxy:
    """Each fault hits the connections that are open; later ones work."""

    def __init__(self, port):
        self._target = ("127.0.0.1", port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._links = []
        self._is_cut_off = False
        self.port = self._listener.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def reset(self):
        links, self._links = self._links, []
        for link in links:
            link.reset()

    def stall(self):
        """Nothing passes either way, and nothing says so."""
        for link in self._links:
            link.passes_requests = link.passes_answers = False

    @contextlib.contextmanager
    def cut_off(self):
        """Resets the open connections, and stalls those that are made meanwhile."""
        self._is_cut_off = True
        self.reset()
        yield
        self._is_cut_off = False
        self.reset()

    def lose_answers(self):
        for link in self._links:
            link.passes_answers = False

    def lose_answers_after(self, words):
        """From the request that holds these bytes on, which itself arrives."""
        for link in self._links:
            link.last_words = words

    def close(self):
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.reset()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                try:
                    server = socket.create_connection(self._target)
                except OSError:
                    client.close()
                else:
                    # A link is listed before it carries anything, so that no fault can miss it.
                    self._links.append(link := _Link(client, server))
                    link.passes_requests = link.passes_answers = not self._is_cut_off
                    link.start()
