"""The handlers of the RPCs. Each service has a method `(request, call)` under each RPC's name."""

from google.protobuf.descriptor import MethodDescriptor

from runwatch_server.rpc.auth import Authenticator
from runwatch_server.rpc.call import Backend
from runwatch_server.rpc.dispatch import Method
from runwatch_server.rpc.services.access import AccessService
from runwatch_server.rpc.services.longrunning import Operations
from runwatch_server.rpc.services.sessions import SessionService
from runwatch_server.rpc.services.status import StatusService
from runwatch_server.rpc.services.worker import WorkerService
from runwatch_server.settings import Settings

# The methods of each service, by the service's full name.
Services = dict[str, list[Method]]


def build_services(
    backend: Backend, authenticator: Authenticator, settings: Settings, features: list[object]
) -> Services:
    """Serves each servicer's `DESCRIPTOR`. An RPC's handler may be on any of the servicers."""
    worker = WorkerService(settings.tuning.claim_stretch_seconds)
    own = StatusService(settings.idle_seconds), worker, AccessService(authenticator)
    servicers = [*own, SessionService(settings.idle_seconds), Operations(), *features]

    def method(descriptor: MethodDescriptor) -> Method:
        name = descriptor.name
        (handler,) = (getattr(one, name) for one in servicers if hasattr(one, name))
        return Method(descriptor, handler, backend, authenticator)

    return {
        service.full_name: list(map(method, service.methods))
        for servicer in servicers
        if hasattr(servicer, "DESCRIPTOR")
        for service in servicer.DESCRIPTOR.services_by_name.values()
    }
