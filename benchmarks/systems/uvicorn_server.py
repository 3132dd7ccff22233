"""Bare uvicorn: what it costs to send Runwatch's messages, with no storage, rules or tokens.

It keeps each operation as a dict and as a message, so it converts nothing between the two. It is
also a webhook's receiver, which only counts.
"""

import asyncio
import json
import sys

import uvicorn
from google.protobuf.json_format import MessageToDict

from runwatch.v1.operation_pb2 import Operation
from runwatch.v1.status_service_pb2 import GetRequest, GetResponse
from runwatch_server.app import tune_gc

_messages, _dicts, _sleepers = {}, {}, []
_delivered, _last_delivery = set(), {}


def _encode(value):
    return json.dumps(value, separators=(",", ":")).encode()


async def keep(body, headers):
    operation = Operation.FromString(body)
    _messages[operation.id], _dicts[operation.id] = operation, MessageToDict(operation)
    return b""


async def get(body, headers):
    if headers[b"content-type"] == b"application/json":
        return _encode({"operation": _dicts[json.loads(body)["id"]]})
    return GetResponse(operation=_messages[GetRequest.FromString(body).id]).SerializeToString()


async def report(body, headers):
    request = json.loads(body)
    operation = _dicts[request["id"]]
    operation["progress"] = request["updates"][0]["progress"]
    event = {"revision": operation["revision"], "cause": "CAUSE_REPORT", "operation": operation}
    block = b"id: 1:%s\ndata: %s\n\n" % (b"0" * 32, _encode(event))
    while _sleepers:
        _sleepers.pop().set_result(block)
    return _encode({"operation": operation})


async def hook(body, headers):
    _delivered.add(headers[b"webhook-id"])
    _last_delivery["body"] = body
    return b""


async def count(body, headers):
    """Waits for so many different deliveries, forgets them, and gives the body of the last."""
    while len(_delivered) < int(body):
        await asyncio.sleep(0.002)
    assert len(_delivered) == int(body)
    _delivered.clear()
    return _last_delivery["body"]


_ROUTES = {
    "/keep": keep,
    "/hook": hook,
    "/count": count,
    "/runwatch.v1.StatusService/Get": get,
    "/runwatch.v1.WorkerService/Report": report,
}


async def events(send):
    """The load writes again only once every stream has the last event, so none is queued."""
    headers = [(b"content-type", b"text/event-stream")]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    block = b"id: 0\n\n"
    while True:
        _sleepers.append(sleeper := asyncio.get_running_loop().create_future())
        await send({"type": "http.response.body", "body": block, "more_body": True})
        block = await sleeper


async def app(scope, receive, send):
    if scope["path"] == "/events":
        return await events(send)
    body, more = b"", True
    while more:
        message = await receive()
        body, more = body + message.get("body", b""), message.get("more_body")
    asked = dict(scope["headers"])
    answer = await _ROUTES[scope["path"]](body, asked)
    headers = [(b"content-type", asked[b"content-type"]), (b"content-length", b"%d" % len(answer))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    return await send({"type": "http.response.body", "body": answer})


if __name__ == "__main__":
    tune_gc()
    host, port = sys.argv[1].split(":")
    uvicorn.run(
        app,
        host=host,
        port=int(port),
        loop="asyncio",
        http="httptools",
        lifespan="off",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_keep_alive=3600,
    )
