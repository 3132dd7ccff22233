"""google.longrunning.Operations, for clients that already speak it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from google.longrunning import operations_proto_pb2 as pb
from google.protobuf.empty_pb2 import Empty
from google.rpc import code_pb2, status_pb2

from runwatch.shared.errors import CallError, Unimplemented, invalid
from runwatch.v1.failure_pb2 import Failure
from runwatch.v1.operation_pb2 import (
    STATE_CANCELLED,
    STATE_SUCCEEDED,
    STATE_TIMED_OUT,
    Filter,
    Operation,
    Scope,
)
from runwatch.v1.status_service_pb2 import ListRequest
from runwatch_server import lifecycle
from runwatch_server.common import bounds
from runwatch_server.common.access import Permission
from runwatch_server.common.formatting import quoted
from runwatch_server.common.selection import Key
from runwatch_server.common.times import SECOND
from runwatch_server.kernel.writes.control import ApplyCommand
from runwatch_server.rpc import reads
from runwatch_server.rpc.call import Call
from runwatch_server.rpc.dispatch import needs
from runwatch_server.rpc.validation import fields

_SCOPE = "workspaces/(?P<workspace>[^/]+)/environments/(?P<environment>[^/]+)"
_NAME = re.compile(f"(?:{_SCOPE}/)?operations/(?P<id>[^/]+)")
_COLLECTION = re.compile(f"{_SCOPE}(?:/operations)?|operations|")
_PARTS_OF_A_NAME = ("id", "scope.workspace", "scope.environment")
_FILTER = re.compile(r"done\s*=\s*(true|false)")


class Operations:
    DESCRIPTOR = pb.DESCRIPTOR

    @needs(Permission.READ)
    async def GetOperation(self, request: pb.GetOperationRequest, call: Call) -> pb.Operation:
        return _wrap(request.name, await reads.get(call, _key(request.name, call), 0))

    @needs(Permission.READ)
    async def WaitOperation(self, request: pb.WaitOperationRequest, call: Call) -> pb.Operation:
        # The standard lets a wait end early, so a longer one is shortened, not refused.
        wait: float = bounds.WAIT_SECONDS
        if request.HasField("timeout"):
            wait = min(wait, fields.length(request.timeout, "timeout", may_be_zero=True) / SECOND)
        return _wrap(request.name, await reads.get(call, _key(request.name, call), wait))

    @needs(Permission.READ)
    async def ListOperations(
        self, request: pb.ListOperationsRequest, call: Call
    ) -> pb.ListOperationsResponse:
        listing = ListRequest(
            filter=_filter(request.filter),
            scope=_collection(request.name),
            # AIP-158 has a larger size cut to the limit, not refused.
            page_size=min(request.page_size, bounds.PAGE_SIZE),
            page_token=request.page_token,
        )
        with _blaming_the_name():
            page = await reads.list_operations(call, listing)
        return pb.ListOperationsResponse(
            operations=[_wrap(_name(found, listing.scope), found) for found in page.operations],
            next_page_token=page.next_page_token,
        )

    @needs(Permission.CANCEL)
    async def CancelOperation(self, request: pb.CancelOperationRequest, call: Call) -> Empty:
        cancel = lifecycle.Cancel("", call.actor)
        await call.backend.store.write(ApplyCommand(_key(request.name, call), cancel))
        return Empty()

    @needs(Permission.READ)
    async def DeleteOperation(self, request: pb.DeleteOperationRequest, call: Call) -> Empty:
        raise Unimplemented(
            "operations cannot be deleted; stop one with CancelOperation, or have finished ones "
            "removed by `runwatch serve --keep-operations`"
        )


def _key(name: str, call: Call) -> Key:
    if not (parts := _NAME.fullmatch(name)):
        raise invalid(
            "name",
            f"is {quoted(name)}; use operations/ID or workspaces/W/environments/E/operations/ID",
        )
    scope = Scope(workspace=parts["workspace"], environment=parts["environment"])
    with _blaming_the_name():
        return call.principal.key(scope, parts["id"])


@contextmanager
def _blaming_the_name() -> Iterator[None]:
    """Points refusals at `name`, since these requests have no `id` or `scope`."""
    try:
        yield
    except CallError as error:
        if error.field not in _PARTS_OF_A_NAME:
            raise
        message = f"name is refused: {error.message.removeprefix('scope.')}"
        raise type(error)(message, field="name", metadata=error.metadata) from None


def _collection(name: str) -> Scope:
    if not (parts := _COLLECTION.fullmatch(name)):
        raise invalid(
            "name", f"is {quoted(name)}; use operations or workspaces/W/environments/E/operations"
        )
    return Scope(workspace=parts["workspace"], environment=parts["environment"])


def _name(operation: Operation, asked: Scope) -> str:
    scope = operation.scope
    parent = f"workspaces/{scope.workspace}/environments/{scope.environment}/"
    return f"{parent if asked.workspace else ''}operations/{operation.id}"


def _filter(text: str) -> Filter:
    if not text.strip():
        return Filter()
    if not (done := _FILTER.fullmatch(text.strip().lower())):
        raise invalid(
            "filter",
            f"is {quoted(text)}; use done=true or done=false, or call "
            "runwatch.v1.StatusService.List, which has more filters",
        )
    return Filter(done=done[1] == "true")


def _wrap(name: str, operation: Operation) -> pb.Operation:
    """Wraps an operation, without its input and with its result once, to fit into 4 MiB."""
    wrapped = pb.Operation(name=name, done=operation.done)
    operation.ClearField("input")
    if operation.state == STATE_SUCCEEDED:
        wrapped.response.Pack(operation)
        operation.ClearField("result")
    elif operation.done:
        wrapped.error.CopyFrom(_error(operation))
    wrapped.metadata.Pack(operation)
    return wrapped


def _error(operation: Operation) -> status_pb2.Status:
    failure, code = operation.failure, code_pb2.UNKNOWN
    if operation.state == STATE_TIMED_OUT:
        code = code_pb2.DEADLINE_EXCEEDED
    elif operation.state == STATE_CANCELLED:
        # Cancelled work has no Failure of its own.
        message = operation.cancel_detail.reason or "The work was cancelled."
        failure, code = Failure(code="cancelled", message=message), code_pb2.CANCELLED
    error = status_pb2.Status(code=code, message=failure.message or failure.code)
    error.details.add().Pack(failure)
    return error
