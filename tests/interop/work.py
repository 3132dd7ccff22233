from google.protobuf.json_format import ParseDict

from runwatch.v1.update_pb2 import Update
from runwatch.v1.worker_service_pb2 import OperationSpec
from tests.support.api import Api


class Work(Api):
    """Specs and updates are written as their JSON, which is how these clients see them."""

    def add(self, *updates, lease=None, **spec):
        created = self.Create(spec=ParseDict(spec, OperationSpec()), lease=lease)
        if updates:
            self.report(created.operation.id, *updates, claim_token=created.claim_token)
        return created.operation.id

    def report(self, id, *updates, **fields):
        return super().report(id, *(ParseDict(update, Update()) for update in updates), **fields)
