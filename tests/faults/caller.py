"""A client that records all it does, where the Python client would hide its retries."""

import itertools
import time
from typing import NamedTuple

import grpc
from google.protobuf.message import Message

from tests.faults.history import REQUESTS, RESPONSES, RETRIED, Recorder
from tests.support.api import METHODS, refusal

_OPTIONS = [
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_retries", 0),
    ("grpc.enable_http_proxy", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 200),
]
_GIVE_UP_SECONDS = 120


class Answer(NamedTuple):
    response: Message | None
    reason: str = ""


class Connections:
    """One process's channels and record, which its threads share."""

    def __init__(self, folder, name, addresses, tokens):
        self.recorder = Recorder(folder, name)
        self.metadata = {name: [("authorization", f"Bearer {t}")] for name, t in tokens.items()}
        self._channels = [grpc.insecure_channel(address, _OPTIONS) for address in addresses]
        self.servers = [
            {name: _rpc(channel, method) for name, method in METHODS.items()}
            for channel in self._channels
        ]

    def close(self):
        for channel in self._channels:
            channel.close()
        self.recorder.close()


class Caller:
    """One thread's. It stays with a server until that fails it, or it is told to move."""

    def __init__(self, connections, name, random, timeout=3):
        self.random = random
        self.server = random.randrange(len(connections.servers))
        self._connections = connections
        self._timeout = timeout
        self._names = (f"{name}.{number}" for number in itertools.count())

    def unique(self):
        return next(self._names)

    def chance(self, probability):
        return self.random.random() < probability

    def move(self):
        if (count := len(self._connections.servers)) > 1:
            self.server = (self.server + self.random.randrange(1, count)) % count

    def call(self, method, scope, *, token=None, **fields):
        """Sends the same request until it is answered or refused."""
        body = _request(method, scope, fields)
        give_up_at, pause = time.monotonic() + _GIVE_UP_SECONDS, 0.02
        while time.monotonic() < give_up_at:
            answer = self._send(method, token or scope["workspace"], body)
            if answer.response is not None or answer.reason not in RETRIED:
                return answer
            self.move()
            time.sleep(pause := min(2 * pause, 0.4))
        raise TimeoutError(f"no server answered {method} in {_GIVE_UP_SECONDS} s")

    def pages(self, method, scope, **fields):
        """Yields the pages of a list. One that a recovery has overtaken ends early."""
        page_token = ""
        while page := self.call(method, scope, page_token=page_token, **fields).response:
            yield page
            if not (page_token := page.next_page_token):
                return

    def list_all(self, scope, **fields):
        return [one for page in self.pages("List", scope, **fields) for one in page.operations]

    def newest(self, scope, count, **filter):
        return list(self.call("List", scope, filter=filter, page_size=count).response.operations)

    def stream(self, method, scope, seconds, *, token=None, **fields):
        """Yields an Answer for each response, and a last one if the stream fails."""
        token, body = token or scope["workspace"], _request(method, scope, fields)
        recorder = self._connections.recorder
        number = recorder.sent(method, token, self.server, body)
        rpc = self._connections.servers[self.server][method]
        stream = rpc(body, seconds, self._connections.metadata[token])
        try:
            for response in stream:
                recorder.received(number, response)
                yield Answer(RESPONSES[method].FromString(response))
            recorder.ended(number, "OK")
        except grpc.RpcError as error:
            yield self._failed(number, error)
        finally:
            stream.cancel()

    def _send(self, method, token, body):
        recorder = self._connections.recorder
        number = recorder.sent(method, token, self.server, body)
        rpc = self._connections.servers[self.server][method]
        try:
            response = rpc(body, self._timeout, self._connections.metadata[token])
        except grpc.RpcError as error:
            return self._failed(number, error)
        recorder.received(number, response)
        recorder.ended(number, "OK")
        return Answer(RESPONSES[method].FromString(response))

    def _failed(self, number, error):
        reason = getattr(refusal(error), "reason", "")
        self._connections.recorder.ended(number, error.code().name, reason, error.details())
        return Answer(None, reason)


def _rpc(channel, method):
    kind = channel.unary_stream if method.server_streaming else channel.unary_unary
    return kind(f"/{method.containing_service.full_name}/{method.name}")


def _request(method, scope, fields):
    if "scope" in METHODS[method].input_type.fields_by_name:
        fields = {"scope": scope, **fields}
    return REQUESTS[method](**fields).SerializeToString()
