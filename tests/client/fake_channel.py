"""A call on grpcio-testing's channel, which a test answers message by message."""

import copy

from grpc import StatusCode
from grpc_status import rpc_status

import runwatch
from runwatch.shared.errors import to_status
from runwatch.v1 import status_service_pb2 as status
from tests.support.servers import eventually


class Rpc:
    def __init__(self, taken, unary):
        metadata, request, self._rpc = taken
        self.request = copy.deepcopy(request)
        self.metadata, self._unary = dict(metadata), unary
        self._rpc.send_initial_metadata(())

    def answer(self, response):
        self._rpc.terminate(response, (), StatusCode.OK, "")

    def send(self, *events, **fields):
        """An event is (id, revision), or (id, revision, True) if it is an ending."""
        response = status.WatchResponse(log_id="log", **fields)
        for id, revision, *ended in events:
            operation = {"id": id, "done": bool(ended), "ended_revision": revision if ended else 0}
            response.events.add(revision=revision, operation=operation)
        self.send_response(response)

    def send_response(self, response):
        self._rpc.send_response(response)
        # The fake drops what is unread when a call fails.
        eventually(lambda: not self._rpc._rpc_state._responses)

    def end(self, how=StatusCode.OK, details=""):
        ending = ((), how, details)
        if isinstance(how, runwatch.CallError):
            refusal = rpc_status.to_status(to_status(how))
            ending = (refusal.trailing_metadata, refusal.code, refusal.details)
        self._rpc.terminate(*[None] * self._unary, *ending)

    def await_cancel(self):
        self._rpc.cancelled()

    @property
    def cursor(self):
        resumed = self.request.HasField("after_revision")
        return (self.request.log_id, self.request.after_revision) if resumed else None
