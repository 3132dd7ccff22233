"""The floor: what grpc.aio costs for Runwatch's messages, with no storage, rules or tokens."""

import asyncio
import sys
from collections import defaultdict

import grpc

from runwatch.v1 import output_service_pb2 as output
from runwatch.v1 import status_service_pb2 as status
from runwatch.v1 import worker_service_pb2 as worker
from runwatch.v1.event_pb2 import CAUSE_REPORT, Event
from runwatch.v1.operation_pb2 import Operation
from runwatch_server.app import tune_gc
from runwatch_server.common.record_pb2 import RawWatchResponse
from runwatch_server.settings import Settings
from runwatch_server.transport import listener

_LOG_ID = "0" * 32
_operations = {}
_sleepers = defaultdict(list)


async def keep(data, context):
    operation = Operation.FromString(data)
    _operations[operation.id] = operation
    return b""


async def get(data, context):
    request = status.GetRequest.FromString(data)
    return status.GetResponse(operation=_operations[request.id]).SerializeToString()


async def report(data, context):
    request = worker.ReportRequest.FromString(data)
    operation = _operations[request.id]
    operation.progress.CopyFrom(request.updates[0].progress)
    if sleepers := _sleepers.pop(request.id, None):
        event = Event(revision=operation.revision, cause=CAUSE_REPORT, operation=operation)
        body = event.SerializeToString()
        for sleeper in sleepers:
            if not sleeper.done():
                sleeper.set_result(body)
    return worker.ReportResponse(operation=operation).SerializeToString()


async def append(data, context):
    request = output.AppendRequest.FromString(data)
    return output.AppendResponse(position=len(request.chunks)).SerializeToString()


async def watch(data, context):
    """The load writes again only once every watcher has the last event, so none is queued."""
    (id,) = status.WatchRequest.FromString(data).filter.ids
    revision, events = _operations[id].revision, []
    while True:
        sleeper = asyncio.get_running_loop().create_future()
        _sleepers[id].append(sleeper)
        response = RawWatchResponse(events=events, revision=revision, synced=True, log_id=_LOG_ID)
        yield response.SerializeToString()
        events = [await sleeper]


async def serve(address):
    server = listener.new_server(Settings())
    unary, stream = grpc.unary_unary_rpc_method_handler, grpc.unary_stream_rpc_method_handler
    services = {
        "Floor": {"Keep": unary(keep)},
        "runwatch.v1.StatusService": {"Get": unary(get), "Watch": stream(watch)},
        "runwatch.v1.WorkerService": {"Report": unary(report)},
        "runwatch.v1.OutputService": {"Append": unary(append)},
    }
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler(*service) for service in services.items()]
    )
    server.add_insecure_port(address)
    await server.start()
    await server.wait_for_termination()


if __name__ == "__main__":
    tune_gc()
    asyncio.run(serve(sys.argv[1]))
