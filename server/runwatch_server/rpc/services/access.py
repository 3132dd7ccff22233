"""runwatch.v1.AccessService."""

from runwatch.shared.errors import InvalidField, LimitExceeded, invalid, too_much
from runwatch.v1 import access_service_pb2 as pb
from runwatch_server.common import bounds, times
from runwatch_server.common.access import Permission, require_id
from runwatch_server.rpc.auth import Authenticator
from runwatch_server.rpc.call import Call
from runwatch_server.rpc.dispatch import needs
from runwatch_server.rpc.tickets.ticket import Ticket
from runwatch_server.rpc.validation import fields

_DEFAULT_TTL = 15 * 60 * times.SECOND


class AccessService:
    DESCRIPTOR = pb.DESCRIPTOR

    def __init__(self, authenticator: Authenticator) -> None:
        self._authenticator = authenticator

    @needs(Permission.READ)
    async def WhoAmI(self, request: pb.WhoAmIRequest, call: Call) -> pb.WhoAmIResponse:
        principal = call.principal
        response = pb.WhoAmIResponse(
            name=principal.name,
            on_behalf_of=call.actor.on_behalf_of,
            permissions=[one for one in Permission if one in principal.permissions],
            workspaces=principal.workspaces.listed,
            environments=principal.environments.listed,
        )
        if principal.expires_at is not None:
            response.expires_at.FromMicroseconds(principal.expires_at)
        return response

    @needs(Permission.READ)
    async def CreateTicket(
        self, request: pb.CreateTicketRequest, call: Call
    ) -> pb.CreateTicketResponse:
        principal, store = call.principal, call.backend.store
        scope = principal.scope(request.scope)
        if sum(map(bool, (request.ids, request.group_id, request.account))) != 1:
            raise InvalidField(
                "a ticket needs exactly one of ids, group_id and account", field="ids"
            )
        expires_at = store.now() + _ttl(request)
        if principal.expires_at is not None:
            expires_at = min(expires_at, principal.expires_at + store.clock.step.offset)
        ticket = Ticket(
            issuer=principal.sha256,
            expires_at=expires_at,
            workspace=scope.workspace,
            environment=scope.environment,
            ids=sorted(set(fields.ids(request.ids, "ids"))),
            group_id=request.group_id and require_id(request.group_id, "group_id"),
            account=fields.label(request.account, "account"),
            streams=fields.labels(request.streams, "streams"),
            with_results=request.with_results,
        )
        response = pb.CreateTicketResponse(ticket=self._authenticator.cipher.write(ticket))
        if len(response.ticket) > bounds.TICKET_LENGTH:
            raise LimitExceeded(
                f"the ticket would be over {bounds.TICKET_LENGTH:,} characters long; name a group "
                "or an account, or fewer ids and streams",
                field="ids" if len(request.ids) > len(request.streams) else "streams",
            )
        response.expires_at.FromMicroseconds(expires_at - store.clock.step.offset)
        return response


def _ttl(request: pb.CreateTicketRequest) -> int:
    ttl = fields.length(request.ttl, "ttl", may_be_zero=True)
    if ttl > bounds.LONGEST_TICKET:
        raise too_much("ttl", "is over 24 hours")
    if not ttl and request.HasField("ttl"):
        raise invalid("ttl", "must be over 0; leave it out for 15 minutes")
    return ttl or _DEFAULT_TTL
