"""grpc.health.v1. The stock servicer's Watch fails under OpenTelemetry's instrumentation."""

import asyncio
from collections.abc import AsyncIterator, Collection
from typing import Any

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse

Context = grpc.aio.ServicerContext[Any, Any]


class Health(health_pb2_grpc.HealthServicer):
    def __init__(self, services: Collection[str]) -> None:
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

    async def Check(self, request: HealthCheckRequest, context: Context) -> HealthCheckResponse:
        if request.service not in self._services:
            await context.abort(grpc.StatusCode.NOT_FOUND, "no such service")
        return self._status(request.service)

    async def List(self, request: object, context: Context) -> object:
        # Older grpcio-health-checking has neither this RPC nor its messages.
        statuses = {service: self._status(service) for service in self._services}
        return vars(health_pb2)["HealthListResponse"](statuses=statuses)

    async def Watch(
        self, request: HealthCheckRequest, context: Context
    ) -> AsyncIterator[HealthCheckResponse]:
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
