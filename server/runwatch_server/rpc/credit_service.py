"""runwatch.v1.CreditService."""

from runwatch.v1 import credit_service_pb2 as pb
from runwatch_server import money, receipts
from runwatch_server.access import Permission
from runwatch_server.digests import digest
from runwatch_server.rpc.calls import Call
from runwatch_server.rpc.checks import fields
from runwatch_server.rpc.serving import needs
from runwatch_server.store import keys, ledger
from runwatch_server.store.repeats import RequestId
from runwatch_server.store.writes import granting


class CreditService:
    @needs(Permission.BILLING)
    async def Grant(self, request: pb.GrantRequest, call: Call) -> pb.GrantResponse:
        scope = call.caller.scope(request.scope)
        points = money.parse(request.points, money.POINT_PLACES, "points")
        payment = fields.label(request.request_id, "request_id", required=True)
        # Not keyed by token: a payment is credited once, whoever reports it.
        request_id = RequestId(digest(*scope, payment), digest("Grant", str(points)))
        balance = await call.backend.store.write(granting.Grant(scope, points, request_id))
        return pb.GrantResponse(balance=balance.to_message())

    @needs(Permission.READ)
    async def GetBalance(self, request: pb.GetBalanceRequest, call: Call) -> pb.GetBalanceResponse:
        scope = call.caller.scope(request.scope)
        balance = await call.backend.store.look_up(ledger.read_balance, scope)
        return pb.GetBalanceResponse(balance=balance.to_message())

    @needs(Permission.READ)
    async def GetReceiptKeys(
        self, request: pb.GetReceiptKeysRequest, call: Call
    ) -> pb.GetReceiptKeysResponse:
        stored = await call.backend.store.read(keys.read_keys)
        return pb.GetReceiptKeysResponse(jwks=receipts.key_set(stored))
