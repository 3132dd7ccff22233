"""The load for a2a-sdk. An item stands for the task that its latest write made."""

from a2a.types import a2a_pb2, a2a_pb2_grpc

from benchmarks.results import A2A
from benchmarks.systems.ours import Item, connect

# What a task's ids and framing add to its text.
_OVERHEAD = 180


class A2a:
    name = A2A

    def __init__(self, address):
        self._channel = connect(address)
        self._stub = a2a_pb2_grpc.A2AServiceStub(self._channel)

    async def aclose(self):
        await self._channel.close()

    async def mirror(self, items):
        self._parts = [a2a_pb2.Part(text="x" * (items[0].operation.ByteSize() - _OVERHEAD))]
        copies = [Item(item.operation) for item in items]
        for copy in copies:
            await self.write(copy)
        return copies

    async def read(self, item):
        task = await self._stub.GetTask(a2a_pb2.GetTaskRequest(id=item.id))
        assert task.history[0].message_id == str(item.step), task

    async def write(self, item):
        item.step += 1
        message = {"message_id": str(item.step), "role": a2a_pb2.ROLE_USER, "parts": self._parts}
        task = (await self._stub.SendMessage(a2a_pb2.SendMessageRequest(message=message))).task
        assert task.status.state == a2a_pb2.TASK_STATE_COMPLETED, task
        item.id = task.id
