"""The services of the gRPC port."""

import logging

import grpc
from grpc_health.v1 import health
from grpc_reflection.v1alpha import reflection

from runwatch_server.rpc.services import Services
from runwatch_server.settings import Tuning
from runwatch_server.transport.grpc_handlers import Handlers
from runwatch_server.transport.health import Health
from runwatch_server.transport.reflection import Reflection


def add_services(server: grpc.aio.Server, services: Services, tuning: Tuning) -> Health:
    for handler in logging.getLogger().handlers:
        handler.addFilter(_is_worth_logging)
    handlers = Handlers(tuning)
    for name, methods in services.items():
        named = {method.descriptor.name: handlers.for_method(method) for method in methods}
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(name, named)])

    # Health and reflection are the only services that need no token.
    status = Health(services)
    status.add_to(server, handlers)
    described = Reflection([*services, health.SERVICE_NAME, reflection.SERVICE_NAME])
    described.add_to(server, handlers)
    return status


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """gRPC logs a traceback when a caller hangs up on a response it has not read."""
    return not str(record.msg).startswith("ExecuteBatchError raised in core")
