"""The services of the gRPC port."""

import logging

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest

from runwatch_server.rpc.services import Services
from runwatch_server.settings import Tuning
from runwatch_server.transport.grpc_handlers import Handlers
from runwatch_server.transport.health import Health
from runwatch_server.transport.reflection import reflect

# A response holds a file with all that it imports.
_REFLECTION_BYTES = 256 * 1024


def add_services(server: grpc.aio.Server, services: Services, tuning: Tuning) -> Health:
    for handler in logging.getLogger().handlers:
        handler.addFilter(_is_worth_logging)
    handlers, health = Handlers(tuning), Health(services)
    served = {
        service: {method.descriptor.name: handlers.for_method(method) for method in methods}
        for service, methods in services.items()
    }
    # Health and reflection are the only services that need no token.
    served["grpc.health.v1.Health"] = {
        name: handlers.public(HealthCheckRequest, answer) for name, answer in health.answers.items()
    }
    reflection = handlers.public(ServerReflectionRequest, reflect(served), _REFLECTION_BYTES)
    # The messages of both versions are the same on the wire.
    for version in ("v1", "v1alpha"):
        served[f"grpc.reflection.{version}.ServerReflection"] = {"ServerReflectionInfo": reflection}
    for service, named in served.items():
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, named)])
    return health


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """gRPC logs a traceback when a caller hangs up on a response it has not read."""
    return not str(record.msg).startswith("ExecuteBatchError raised in core")
