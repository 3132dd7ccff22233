"""grpc.health.v1. The stock servicer's Watch fails under OpenTelemetry's instrumentation."""

import asyncio
from collections.abc import AsyncIterator, Collection

import grpc
from grpc_health.v1 import health_pb2
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse

from runwatch_server.transport.grpc_requests import Context

Requests = AsyncIterator[HealthCheckRequest]


class Health:
    def __init__(self, services: Collection[str]) -> None:
        self.answers = {"Check": self._check, "Watch": self._watch, "List": self._list}
        self._services = {"", *services}
        self.serving = True
        self._closed = False
        self._changed = asyncio.Event()

    def set(self, serving: bool) -> None:
        if serving != self.serving and not self._closed:
            self.serving = serving
            self._announce()

    def close(self) -> None:
        self.serving, self._closed = False, True
        self._announce()

    async def _check(self, requests: Requests, context: Context) -> AsyncIterator[object]:
        request = await anext(requests, HealthCheckRequest())
        if request.service not in self._services:
            await context.abort(grpc.StatusCode.NOT_FOUND, "no such service")
        yield self._status(request.service)

    async def _list(self, requests: Requests, context: Context) -> AsyncIterator[object]:
        await anext(requests, None)
        statuses = {service: self._status(service) for service in self._services}
        # The stubs lack this message.
        yield health_pb2.HealthListResponse(statuses=statuses)  # type: ignore[attr-defined]

    async def _watch(self, requests: Requests, context: Context) -> AsyncIterator[object]:
        request = await anext(requests, HealthCheckRequest())
        while True:
            changed, closed = self._changed, self._closed
            yield self._status(request.service)
            if closed:
                return
            await changed.wait()

    def _status(self, service: str) -> HealthCheckResponse:
        if service not in self._services:
            return HealthCheckResponse(status=HealthCheckResponse.SERVICE_UNKNOWN)
        return HealthCheckResponse(status="SERVING" if self.serving else "NOT_SERVING")

    def _announce(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
