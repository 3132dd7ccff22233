"""Every RPC by its name, with none of the Python client's retries or checks between."""

import copy
from importlib import import_module
from pkgutil import iter_modules

import grpc
from google.protobuf.message_factory import GetMessageClass
from grpc_status import rpc_status

from runwatch import v1
from runwatch.shared.errors import from_status

METHODS = {
    method.name: method
    for module in iter_modules(v1.__path__)
    if module.name.endswith("_service_pb2")
    for service in import_module(f"runwatch.v1.{module.name}").DESCRIPTOR.services_by_name.values()
    for method in service.methods
}


def refusal(error):
    """The catalogue's exception for one of Runwatch's refusals, else the RpcError itself."""
    try:
        status = rpc_status.from_call(error)
    except ValueError:
        # If a stream's deadline passes while its ending is unread, gRPC keeps that one's details.
        return error
    return (status and from_status(status)) or error


class Stream:
    def __init__(self, call):
        self._call = call

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._call.cancel()

    def __iter__(self):
        return self

    def __next__(self):
        try:
            return next(self._call)
        except grpc.RpcError as error:
            raise refusal(error) from None

    def until(self, condition):
        """The responses up to and including the first that meets the condition."""
        responses = [next(self)]
        while not condition(responses[-1]):
            responses.append(next(self))
        return responses


def without_worker(operation):
    """A copy as Get shows it while no worker would take it."""
    shown = copy.deepcopy(operation)
    shown.blocker.no_worker = True
    return shown


def events_of(responses):
    return [event for response in responses for event in response.events]


class Api:
    """`api.Get(id="a")`: keywords make the request, and the scope is filled in."""

    def __init__(self, address, workspace="", token="", options=()):
        # Its own connection, which is quick to come back after a restart.
        options = [
            ("grpc.use_local_subchannel_pool", 1),
            ("grpc.max_reconnect_backoff_ms", 200),
            *options,
        ]
        self.channel = grpc.insecure_channel(address, options)
        self.workspace = workspace
        self._metadata = [("authorization", f"Bearer {token}")] if token else []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.channel.close()

    def __getattr__(self, name):
        if name not in METHODS:
            raise AttributeError(name)
        method = METHODS[name]
        request_type = GetMessageClass(method.input_type)
        kind = self.channel.unary_stream if method.server_streaming else self.channel.unary_unary
        rpc = kind(
            f"/{method.containing_service.full_name}/{name}",
            request_type.SerializeToString,
            GetMessageClass(method.output_type).FromString,
        )

        def call(timeout=60, wait_for_ready=True, **fields):
            if "scope" in method.input_type.fields_by_name:
                fields.setdefault("scope", {"workspace": self.workspace})
            try:
                answer = rpc(request_type(**fields), timeout, self._metadata, None, wait_for_ready)
            except grpc.RpcError as error:
                raise refusal(error) from None
            return Stream(answer) if method.server_streaming else answer

        return call

    def create(self, id="", **spec):
        return self.Create(spec={"id": id, **spec}).operation

    def report(self, id, *updates, **fields):
        return self.Report(id=id, updates=updates, **fields).operation

    def get(self, id, **fields):
        return self.Get(id=id, **fields).operation

    def list(self, **filter):
        operations, token = [], ""
        while True:
            page = self.List(filter=filter, page_size=1000, page_token=token)
            operations += page.operations
            if not (token := page.next_page_token):
                return operations
