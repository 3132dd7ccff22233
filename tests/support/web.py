"""A server with an HTTP port, and a plain client for that port."""

import contextlib
import json
import ssl
import struct
from typing import NamedTuple

import httpx

from runwatch.shared.errors import error_class
from tests.support.api import METHODS
from tests.support.servers import Server, free_port

# Each client would otherwise load the system's certificates, which takes tens of milliseconds.
_NO_AUTHORITIES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class WebServer(Server):
    def __init__(self, db, folder, *flags, **options):
        self.http_port = free_port()
        self.url = f"http://127.0.0.1:{self.http_port}"
        super().__init__(db, folder, "--http-listen", self.url[7:], *flags, **options)


def path_of(method):
    return f"/{method.containing_service.full_name}/{method.name}"


def frame(message, flags=0):
    return struct.pack(">BI", flags, len(message)) + message


def frames(response):
    """The flags and the bytes of each message in a Connect stream."""
    pending = b""
    for data in response.iter_bytes():
        pending += data
        while len(pending) >= (end := 5 + int.from_bytes(pending[1:5])):
            yield pending[0], pending[5:end]
            pending = pending[end:]


def refusal(error):
    """The catalogue's exception for an error in the Connect protocol's form."""
    info, *rest = (detail["debug"] for detail in error["details"])
    field = rest[0]["fieldViolations"][0]["field"] if rest else ""
    return error_class(info["reason"])(error["message"], field=field, metadata=info.get("metadata"))


class Block(NamedTuple):
    """What stands between two empty lines in a stream of Server-Sent Events."""

    event: str = ""
    id: str | None = None
    data: dict | None = None
    retry: str = ""


def blocks_of(lines):
    fields = {}
    for line in lines:
        if line.startswith(":"):
            continue
        if line:
            name, _, value = line.partition(": ")
            fields[name] = json.loads(value) if name == "data" else value
        elif fields:
            yield Block(**fields)
            fields = {}


class Web(httpx.Client):
    def __init__(self, url, workspace="", token="", verify=_NO_AUTHORITIES):
        headers = {"authorization": f"Bearer {token}"} if token else {}
        super().__init__(base_url=url, headers=headers, timeout=60, trust_env=False, verify=verify)
        self.workspace = workspace

    def call(self, rpc, /, **fields):
        """A unary call in JSON. It gives the answer or raises the refusal."""
        method = METHODS[rpc]
        if "scope" in method.input_type.fields_by_name:
            fields.setdefault("scope", {"workspace": self.workspace})
        response = self.post(path_of(method), json=fields)
        if response.is_error:
            raise refusal(response.json())
        return response.json()

    @contextlib.contextmanager
    def listen(self, path, last_id=None, **query):
        """Opens a stream as EventSource would, and gives its blocks after the opening one."""
        headers = {"accept": "text/event-stream"} | ({"last-event-id": last_id} if last_id else {})
        query |= {"workspace": self.workspace} if self.workspace else {}
        with self.stream("GET", path, params=query, headers=headers) as response:
            assert response.status_code == 200, response.read()
            blocks = blocks_of(response.iter_lines())
            assert next(blocks).retry
            yield blocks

    def hear(self, path, last_id=None, **query):
        """All the blocks of a stream that ends."""
        with self.listen(path, last_id, **query) as blocks:
            return list(blocks)
