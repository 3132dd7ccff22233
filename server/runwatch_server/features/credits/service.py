"""runwatch.v1.CreditService, and Adjust of UsageService, which is a payment like a refund."""

from runwatch.shared import money
from runwatch.shared.errors import invalid
from runwatch.v1 import credit_service_pb2 as pb
from runwatch.v1 import operation_pb2
from runwatch.v1.usage_service_pb2 import AdjustRequest, AdjustResponse
from runwatch_server import lifecycle
from runwatch_server.common.access import Permission
from runwatch_server.common.digests import digest
from runwatch_server.common.record_pb2 import PageToken
from runwatch_server.common.selection import Scope
from runwatch_server.features.credits import ledger, prices, receipts
from runwatch_server.features.credits.balances import AccountKey, read_balance
from runwatch_server.features.credits.writes import Correct, SetPrice, Transfer
from runwatch_server.kernel.idempotency import RequestId
from runwatch_server.rpc.call import Call
from runwatch_server.rpc.dispatch import needs
from runwatch_server.rpc.validation import fields, paging


class CreditService:
    DESCRIPTOR = pb.DESCRIPTOR

    @needs(Permission.BILLING)
    async def Grant(self, request: pb.GrantRequest, call: Call) -> pb.GrantResponse:
        key = _account(call, request.scope, request.account)
        points = money.parse(request.points, money.POINT_PLACES, "points")
        # Stored digests have an account only if one was named.
        content = ("Grant", str(points), *filter(None, [key.account]))
        request_id = _payment_id(request.request_id, Scope(*key[:2]), *content)
        write = Transfer(key, points, request_id, call.actor)
        return pb.GrantResponse(balance=(await call.backend.store.write(write)).to_message())

    @needs(Permission.BILLING)
    async def Debit(self, request: pb.DebitRequest, call: Call) -> pb.DebitResponse:
        key, points = _account(call, request.scope, request.account), _some(request.points)
        content = ("Debit", str(points), key.account)
        request_id = _payment_id(request.request_id, Scope(*key[:2]), *content)
        write = Transfer(key, -points, request_id, call.actor, fields.cut(request.reason))
        return pb.DebitResponse(balance=(await call.backend.store.write(write)).to_message())

    @needs(Permission.BILLING)
    async def Refund(self, request: pb.RefundRequest, call: Call) -> pb.RefundResponse:
        key = call.principal.key(request.scope, request.id)
        points = _some(request.points) if request.points else None
        request_id = _payment_id(request.request_id, key.scope, "Refund", key.id, str(points))
        command = lifecycle.Refund(points, fields.cut(request.reason))
        write = Correct(key, command, call.actor, request_id)
        operation, balance = await call.backend.store.write(write)
        return pb.RefundResponse(operation=operation, balance=balance.to_message())

    @needs(Permission.BILLING)
    async def Adjust(self, request: AdjustRequest, call: Call) -> AdjustResponse:
        key = call.principal.key(request.scope, request.id)
        if not (dollars := money.parse(request.usd, money.DOLLAR_PLACES, "usd", signed=True)):
            raise invalid("usd", "is 0, which adjusts nothing")
        request_id = _payment_id(request.request_id, key.scope, "Adjust", key.id, str(dollars))
        command = lifecycle.Adjust(dollars, fields.cut(request.reason))
        write = Correct(key, command, call.actor, request_id)
        operation, _ = await call.backend.store.write(write)
        return AdjustResponse(operation=operation)

    @needs(Permission.READ)
    async def GetBalance(self, request: pb.GetBalanceRequest, call: Call) -> pb.GetBalanceResponse:
        key = _account(call, request.scope, request.account)
        balance = await call.backend.store.look_up(read_balance, key)
        return pb.GetBalanceResponse(balance=balance.to_message())

    @needs(Permission.READ)
    async def ListEntries(
        self, request: pb.ListEntriesRequest, call: Call
    ) -> pb.ListEntriesResponse:
        key = _account(call, request.scope, request.account)
        size = paging.page_size(request.page_size)
        query = ("ListEntries", *key)
        before = paging.read_token(request.page_token, *query).position
        entries, position = await call.backend.store.read(ledger.read_entries, key, before, size)
        token = paging.write_token(PageToken(position=position), *query) if position else ""
        return pb.ListEntriesResponse(entries=entries, next_page_token=token)

    @needs(Permission.READ)
    async def ListBalances(
        self, request: pb.ListBalancesRequest, call: Call
    ) -> pb.ListBalancesResponse:
        scope, size = call.principal.scope(request.scope), paging.page_size(request.page_size)
        query = ("ListBalances", *scope)
        first = fields.label(paging.read_token(request.page_token, *query).text, "page_token")
        page, following = await call.backend.store.read(ledger.read_balances, scope, first, size)
        token = paging.write_token(PageToken(text=following), *query) if following else ""
        balances = [balance.to_message() for balance in page]
        return pb.ListBalancesResponse(balances=balances, next_page_token=token)

    @needs(Permission.BILLING)
    async def SetPrice(self, request: pb.SetPriceRequest, call: Call) -> pb.SetPriceResponse:
        scope, points = call.principal.scope(request.scope), request.points_per_image
        if request.name == "*":
            raise invalid("name", "is *, but there is no default price; set one for each model")
        price = pb.Price(
            name=fields.label(request.name, "name", required=True),
            points_per_image=points and fields.points(points, "points_per_image"),
        )
        key = prices.PriceKey(*scope, price.name)
        await call.backend.store.write(SetPrice(key, price.points_per_image or None))
        return pb.SetPriceResponse(price=price)

    @needs(Permission.READ)
    async def ListPrices(self, request: pb.ListPricesRequest, call: Call) -> pb.ListPricesResponse:
        scope, size = call.principal.scope(request.scope), paging.page_size(request.page_size)
        query = ("ListPrices", *scope)
        first = fields.label(paging.read_token(request.page_token, *query).text, "page_token")
        found = await call.backend.store.read(prices.read_page, scope, first, size + 1)
        response = pb.ListPricesResponse(prices=found[:size])
        if len(found) > size:
            response.next_page_token = paging.write_token(PageToken(text=found[size].name), *query)
        return response

    @needs(Permission.READ)
    async def GetReceiptKeys(
        self, request: pb.GetReceiptKeysRequest, call: Call
    ) -> pb.GetReceiptKeysResponse:
        stored = await call.backend.store.read(receipts.read_keys)
        return pb.GetReceiptKeysResponse(jwks=receipts.key_set(stored))


def _account(call: Call, scope: operation_pb2.Scope, account: str) -> AccountKey:
    return AccountKey(*call.principal.scope(scope), fields.label(account, "account"))


def _some(text: str) -> int:
    if not (points := money.parse(text, money.POINT_PLACES, "points")):
        raise invalid("points", "is 0, which moves nothing")
    return points


def _payment_id(text: str, scope: Scope, *content: str) -> RequestId:
    """The required request id of a call that moves money.

    The token is no part of its key, so a payment counts once whoever reports it.
    """
    return RequestId(
        digest(*scope, fields.label(text, "request_id", required=True)), digest(*content)
    )
