"""The handlers of the RPCs. Each service has a method `(request, call)` under each RPC's name."""

from google.longrunning import operations_proto_pb2

from runwatch.v1 import (
    access_service_pb2,
    credit_service_pb2,
    output_service_pb2,
    status_service_pb2,
    usage_service_pb2,
    webhook_service_pb2,
    worker_service_pb2,
)
from runwatch_server.common.addresses import AddressPolicy
from runwatch_server.rpc.auth import Authenticator
from runwatch_server.rpc.call import Backend
from runwatch_server.rpc.dispatch import Method
from runwatch_server.rpc.services.access import AccessService
from runwatch_server.rpc.services.credit import CreditService
from runwatch_server.rpc.services.longrunning import Operations
from runwatch_server.rpc.services.output import OutputService
from runwatch_server.rpc.services.status import StatusService
from runwatch_server.rpc.services.usage import UsageService
from runwatch_server.rpc.services.webhook import WebhookService
from runwatch_server.rpc.services.worker import WorkerService
from runwatch_server.settings import Settings

# The methods of each service, by the service's full name.
Services = dict[str, list[Method]]


def build_services(backend: Backend, authenticator: Authenticator, settings: Settings) -> Services:
    # Idle responses are sent a little early, so that they arrive within the period.
    idle_seconds = 0.8 * settings.idle_period
    servicers = [
        (status_service_pb2.DESCRIPTOR, StatusService(idle_seconds)),
        (worker_service_pb2.DESCRIPTOR, WorkerService()),
        (credit_service_pb2.DESCRIPTOR, CreditService()),
        (output_service_pb2.DESCRIPTOR, OutputService(idle_seconds, settings.max_output)),
        (usage_service_pb2.DESCRIPTOR, UsageService()),
        (access_service_pb2.DESCRIPTOR, AccessService(authenticator)),
        (webhook_service_pb2.DESCRIPTOR, WebhookService(AddressPolicy(settings.webhook_allow))),
        (operations_proto_pb2.DESCRIPTOR, Operations()),
    ]
    return {
        service.full_name: [
            Method(method, getattr(servicer, method.name), backend, authenticator)
            for method in service.methods
        ]
        for file, servicer in servicers
        for service in file.services_by_name.values()
    }
