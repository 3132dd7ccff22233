"""A gRPC proxy that cuts a Watch after a chosen number of messages."""

import contextlib
import itertools
from concurrent.futures import ThreadPoolExecutor

import grpc

from runwatch.v1.status_service_pb2 import WatchResponse


class Relay(grpc.GenericRpcHandler):
    def __init__(self, address):
        # For each Watch to come, how many messages it passes. Those beyond the list are not cut.
        self.cuts = []
        self.passed = []
        self._upstream = grpc.insecure_channel(address)
        self._threads = ThreadPoolExecutor(4)
        self._server = grpc.server(self._threads, [self])
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.stop(0).wait()
        self._upstream.close()
        self._threads.shutdown()

    def service(self, details):
        def watch(request, context):
            cut = self.cuts.pop(0) if self.cuts else None
            responses = self._upstream.unary_stream(details.method)(request)
            context.add_callback(responses.cancel)
            with contextlib.suppress(grpc.RpcError):
                for response in itertools.islice(responses, cut):
                    self.passed.append(WatchResponse.FromString(response))
                    yield response
            context.abort(grpc.StatusCode.INTERNAL, "Received RST_STREAM with error code 2")

        return grpc.unary_stream_rpc_method_handler(watch)
