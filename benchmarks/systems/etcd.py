"""The load for etcd: an operation's bytes are the value of a key."""

import subprocess
import sys
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.message_factory import GetMessages

from benchmarks.results import ETCD
from benchmarks.systems.ours import Item, connect


def _messages():
    buf = Path(sys.executable).with_name("buf")
    image = subprocess.check_output([buf, "build", Path(__file__).with_suffix(".proto"), "-o", "-"])
    found = GetMessages(FileDescriptorSet.FromString(image).file)
    return {name.removeprefix("etcdserverpb."): type for name, type in found.items()}


class Etcd:
    name = ETCD
    # The most that it takes in one transaction, by default.
    BATCH = 128

    def __init__(self, address):
        self._channels = calls, waits = connect(address), connect(address)
        types = _messages()

        def method(kind, service, name):
            request, response = types[f"{name}Request"], types[f"{name}Response"]
            path = f"/etcdserverpb.{service}/{name}"
            return request, kind(path, request.SerializeToString, response.FromString)

        self._PutRequest, self._put = method(calls.unary_unary, "KV", "Put")
        self._RangeRequest, self._range = method(calls.unary_unary, "KV", "Range")
        self._TxnRequest, self._txn = method(calls.unary_unary, "KV", "Txn")
        self._WatchRequest, self._watch = method(waits.stream_stream, "Watch", "Watch")
        self._values = {}

    async def aclose(self):
        for channel in self._channels:
            await channel.close()

    async def mirror(self, items):
        copies = [Item(item.operation) for item in items]
        for copy in copies:
            self._values[copy.id] = copy.operation.SerializeToString()
            await self.write(copy)
        return copies

    async def read(self, item):
        found = await self._range(self._RangeRequest(key=item.id.encode()))
        assert found.kvs[0].version == item.step, found

    async def write(self, item):
        item.step += 1
        answer = await self._put(
            self._PutRequest(key=item.id.encode(), value=self._values[item.id])
        )
        assert answer.header.revision > item.step, answer

    async def write_batch(self, items):
        request = self._TxnRequest()
        for item in items:
            item.step += 1
            request.success.add(
                request_put={"key": item.id.encode(), "value": self._values[item.id]}
            )
        assert (await self._txn(request)).succeeded

    async def watch(self, item):
        stream = self._watch()
        await stream.write(self._WatchRequest(create_request={"key": item.id.encode()}))
        assert (await stream.read()).created

        async def next_step():
            (event,) = (await stream.read()).events
            return event.kv.version

        return stream, next_step
