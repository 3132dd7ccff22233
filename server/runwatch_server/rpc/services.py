"""Puts every service on a gRPC server."""

from typing import Any, cast

import grpc
from google.longrunning import operations_proto_pb2
from grpc_health.v1 import health, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2_grpc

from runwatch.v1 import credit_service_pb2, status_service_pb2, worker_service_pb2
from runwatch_server.rpc.calls import Backend
from runwatch_server.rpc.credit_service import CreditService
from runwatch_server.rpc.gate import Gate
from runwatch_server.rpc.health import Health
from runwatch_server.rpc.longrunning import Operations
from runwatch_server.rpc.reflection import Reflection
from runwatch_server.rpc.serving import add_service
from runwatch_server.rpc.status_service import StatusService
from runwatch_server.rpc.worker_service import WorkerService


def add_services(
    server: grpc.aio.Server, backend: Backend, gate: Gate, idle_seconds: float
) -> Health:
    servicers = [
        (status_service_pb2.DESCRIPTOR, StatusService(idle_seconds)),
        (worker_service_pb2.DESCRIPTOR, WorkerService()),
        (credit_service_pb2.DESCRIPTOR, CreditService()),
        (operations_proto_pb2.DESCRIPTOR, Operations()),
    ]
    names = []
    for file, servicer in servicers:
        (service,) = file.services_by_name.values()
        add_service(server, service, servicer, backend, gate)
        names.append(service.full_name)

    # Only these two do not pass the gate.
    status = Health(names)
    health_pb2_grpc.add_HealthServicer_to_server(cast(Any, status), server)
    described = Reflection([*names, health.SERVICE_NAME, reflection.SERVICE_NAME])
    cast(Any, reflection_pb2_grpc).add_ServerReflectionServicer_to_server(described, server)
    return status
