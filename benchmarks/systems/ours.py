"""The load for Runwatch's own contract, which the floor speaks too."""

import secrets
from dataclasses import dataclass

import grpc
from google.protobuf.message_factory import GetMessageClass

import runwatch
from benchmarks.results import FLOOR, RUNWATCH
from runwatch.v1 import status_service_pb2 as status
from runwatch.v1 import worker_service_pb2 as worker
from runwatch.v1.operation_pb2 import Operation
from tests.support.api import METHODS

PROGRESS_MESSAGE = "training, on the second epoch"
LEASE = {"worker": "gpu-node-17.eu-west.internal", "duration": {"seconds": 3600}}
# With these, a running operation is about 600 bytes.
TAGS = {
    "team": "research-vision",
    "customer": "cus_4f1c9a7e2b6d48d0a3c5",
    "commit": "9d2f6c1e8b7a4d3c5e0f1a2b3c4d5e6f7a8b9c0d",
    "dataset": "s3://datasets/street-scenes/train/shards-0000-0511",
    "region": "eu-west-1",
}


def connect(address):
    # A connection of its own, as a separate program would have.
    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
    return grpc.aio.insecure_channel(address, options)


def unique(word):
    return f"{word}-{secrets.token_hex(8)}"


def progress(step):
    return {"progress": {"current": step, "message": PROGRESS_MESSAGE}}


@dataclass
class Item:
    """A piece of work in one system, and the number of writes that it has had."""

    operation: Operation
    claim_token: str = ""
    step: int = 0

    def __post_init__(self):
        self.id = self.operation.id

    def next_report(self):
        self.step += 1
        return worker.ReportRequest(
            id=self.id, claim_token=self.claim_token, updates=[progress(self.step)]
        )


class Calls:
    """`calls.Get(request)`, on one connection and with the token."""

    def __init__(self, channel, token):
        metadata = grpc.aio.Metadata(("authorization", f"Bearer {token}")) if token else None
        for name, method in METHODS.items():
            kind = channel.unary_stream if method.server_streaming else channel.unary_unary
            rpc = kind(
                f"/{method.containing_service.full_name}/{name}",
                GetMessageClass(method.input_type).SerializeToString,
                GetMessageClass(method.output_type).FromString,
            )
            setattr(self, name, lambda request, rpc=rpc: rpc(request, metadata=metadata))


class Runwatch:
    name = RUNWATCH

    def __init__(self, address, token):
        self.address, self.token = address, token
        self._channels = connect(address), connect(address)
        self.calls, self.waits = (Calls(channel, token) for channel in self._channels)

    async def aclose(self):
        for channel in self._channels:
            await channel.close()

    def client(self, kind=runwatch.AsyncClient):
        """A Python client for this server, which the caller closes."""
        return kind(self.address, token=self.token)

    async def start_work(self, count, group_id="", lease=LEASE):
        items = []
        for _ in range(count):
            spec = {"name": "train", "group_id": group_id or "sweep-7", "tags": TAGS}
            created = await self.calls.Create(worker.CreateRequest(spec=spec, lease=lease))
            item = Item(created.operation, created.claim_token)
            item.operation = (await self.calls.Report(item.next_report())).operation
            items.append(item)
        return items

    async def start_many(self, count, **spec):
        """Like `start_work` in two calls, for up to 1,000 items, which have no claims."""
        spec = {"name": "train", "group_id": "sweep-7", "tags": TAGS} | spec
        created = await self.calls.BatchCreate(worker.BatchCreateRequest(specs=[spec] * count))
        items = [Item(Operation(id=id)) for id in created.ids]
        reports = [item.next_report() for item in items]
        await self.calls.BatchReport(worker.BatchReportRequest(reports=reports))
        return items

    async def read(self, item):
        found = await self.calls.Get(status.GetRequest(id=item.id))
        assert found.operation.progress.current == item.step, found

    async def write(self, item):
        answer = await self.calls.Report(item.next_report())
        assert answer.operation.progress.current == item.step, answer

    async def watch(self, item):
        """An open stream, and a function that awaits its next event and gives the step."""
        stream = self.waits.Watch(status.WatchRequest(filter={"ids": [item.id]}))
        while not (await stream.read()).synced:
            pass

        async def next_step():
            while not (events := (await stream.read()).events):
                pass
            (event,) = events
            return event.operation.progress.current

        return stream, next_step


class Floor(Runwatch):
    name = FLOOR

    async def mirror(self, items):
        """Its own copies of Runwatch's items, so that the messages are of the same size."""
        keep = self._channels[0].unary_unary("/Floor/Keep", Operation.SerializeToString)
        for item in items:
            await keep(item.operation)
        return [Item(item.operation, item.claim_token, 1) for item in items]
