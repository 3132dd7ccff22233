"""Sets work up through the generated stubs, so that only the client under test is in doubt."""

import grpc
from google.protobuf.json_format import ParseDict

from runwatch.v1 import credit_service_pb2 as credit_pb
from runwatch.v1 import status_service_pb2 as status_pb
from runwatch.v1 import worker_service_pb2 as worker_pb
from runwatch.v1.credit_service_pb2_grpc import CreditServiceStub
from runwatch.v1.status_service_pb2_grpc import StatusServiceStub
from runwatch.v1.worker_service_pb2_grpc import WorkerServiceStub


class Work:
    """Specs and updates are written as their JSON."""

    def __init__(self, address, *, token=None, **scope):
        self.channel = grpc.insecure_channel(address)
        self._scope = scope
        self._metadata = [("authorization", f"Bearer {token}")] if token else []
        self._workers = WorkerServiceStub(self.channel)
        self._status = StatusServiceStub(self.channel)
        self._claims = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.channel.close()

    def create(self, *updates, lease=None, **spec):
        created = self._call(self._workers.Create, worker_pb.CreateRequest, spec=spec, lease=lease)
        id = created.operation.id
        self._claims[id] = created.claim_token
        if updates:
            self.report(id, *updates)
        return id

    def report(self, id, *updates):
        request = {"id": id, "updates": updates, "claim_token": self._claims.get(id)}
        return self._call(self._workers.Report, worker_pb.ReportRequest, **request).operation

    def get(self, id, **options):
        return self._call(self._status.Get, status_pb.GetRequest, id=id, **options).operation

    def cancel(self, id, **options):
        return self._call(self._status.Cancel, status_pb.CancelRequest, id=id, **options).operation

    def grant(self, points):
        grant = CreditServiceStub(self.channel).Grant
        self._call(grant, credit_pb.GrantRequest, points=points, request_id=f"grant-{points}")

    def _call(self, method, request_type, **fields):
        request = ParseDict({"scope": self._scope, **fields}, request_type())
        return method(request, metadata=self._metadata, timeout=30)
