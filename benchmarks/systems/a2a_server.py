"""a2a-sdk's own gRPC handler over its SQLite task store, as durable as Runwatch's.

An A2A caller cannot set a task's status, and each message to a task makes its history longer.
So a write is the cheapest call that stores something: a message that makes a finished task.
"""

import asyncio
import sys

from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler, GrpcHandler
from a2a.server.tasks import DatabaseTaskStore
from a2a.types import a2a_pb2, a2a_pb2_grpc
from sqlalchemy import event
from sqlalchemy.ext.asyncio import create_async_engine

from runwatch_server.app import tune_gc
from runwatch_server.settings import Settings
from runwatch_server.transport import listener


class FinishAtOnce(AgentExecutor):
    async def execute(self, context, event_queue):
        task = a2a_pb2.Task(
            id=context.task_id,
            context_id=context.context_id,
            status={"state": a2a_pb2.TASK_STATE_COMPLETED},
            history=[context.message],
        )
        await event_queue.enqueue_event(task)

    async def cancel(self, context, event_queue):
        raise NotImplementedError("no task is ever unfinished")


def _configure(connection, _):
    cursor = connection.cursor()
    cursor.execute("PRAGMA journal_mode=WAL")
    cursor.execute("PRAGMA synchronous=FULL")
    cursor.close()


async def serve(address, db):
    engine = create_async_engine(f"sqlite+aiosqlite:///{db}", connect_args={"timeout": 60})
    event.listen(engine.sync_engine, "connect", _configure)
    store = DatabaseTaskStore(engine)
    await store.initialize()
    handler = DefaultRequestHandler(FinishAtOnce(), store, a2a_pb2.AgentCard(name="benchmark"))
    server = listener.new_server(Settings())
    a2a_pb2_grpc.add_A2AServiceServicer_to_server(GrpcHandler(handler), server)
    server.add_insecure_port(address)
    await server.start()
    await server.wait_for_termination()


if __name__ == "__main__":
    tune_gc()
    asyncio.run(serve(*sys.argv[1:]))
