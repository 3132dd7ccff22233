"""Methods for credit points and receipts."""

import json
from collections.abc import AsyncGenerator
from typing import Any

from runwatch._api.base import ClientBase
from runwatch._calls import pages
from runwatch._models.accounting import Entry
from runwatch._models.generation import Balance
from runwatch._models.operation import Operation
from runwatch._transport import rpc
from runwatch._transport.caller import new_request_id
from runwatch._values.empty import optional_text
from runwatch._values.scalars import Money, to_money
from runwatch.v1 import credit_service_pb2 as pb


class AsyncCreditMethods(ClientBase):
    async def grant(
        self, points: Money, *, account: str | None = None, request_id: str | None = None
    ) -> Balance:
        """Adds credit points to the balance of `account`, or else to the scope's own.

        Pass a payment's own id as `request_id`, and it is credited once however often you call.
        """
        request = pb.GrantRequest(
            points=to_money(points, "points"),
            account=optional_text(account, "account"),
            request_id=new_request_id(request_id),
        )
        return Balance((await self._caller.call_in_scope(rpc.GRANT, request)).balance)

    async def debit(
        self,
        points: Money,
        *,
        account: str | None = None,
        reason: str = "",
        request_id: str | None = None,
    ) -> Balance:
        """Takes points from a balance, once for each `request_id`. They count as charged.

        Raises InsufficientCredits if fewer remain.
        """
        request = pb.DebitRequest(
            points=to_money(points, "points"),
            account=optional_text(account, "account"),
            reason=reason,
            request_id=new_request_id(request_id),
        )
        return Balance((await self._caller.call_in_scope(rpc.DEBIT, request)).balance)

    async def refund(
        self,
        id: str,
        points: Money | None = None,
        *,
        reason: str = "",
        request_id: str | None = None,
    ) -> Operation:
        """Gives back points of a finished task, once for each `request_id`, and returns the task.

        Without `points`, it gives back all that have not been refunded yet. If the call is a
        repeat and the task has been deleted, only its id, scope, kind and state are left.
        """
        request = pb.RefundRequest(
            id=id,
            points=to_money(points, "points"),
            reason=reason,
            request_id=new_request_id(request_id),
        )
        return Operation((await self._caller.call_in_scope(rpc.REFUND, request)).operation)

    async def balance(self, *, account: str | None = None) -> Balance:
        """Returns the points of `account`, or else the scope's: granted, charged and remaining."""
        request = pb.GetBalanceRequest(account=optional_text(account, "account"))
        return Balance((await self._caller.call_in_scope(rpc.GET_BALANCE, request)).balance)

    def balances(self) -> AsyncGenerator[Balance, None]:
        """Yields the scope's balances that have ever moved, in the order of their accounts."""
        request = pb.ListBalancesRequest(scope=self._caller.scope())
        return pages.items(
            self._caller, rpc.LIST_BALANCES, request, lambda page: page.balances, Balance
        )

    def statement(self, *, account: str | None = None) -> AsyncGenerator[Entry, None]:
        """Yields every move of a balance, the newest first, fetching pages as needed."""
        request = pb.ListEntriesRequest(
            account=optional_text(account, "account"), scope=self._caller.scope()
        )
        return pages.items(
            self._caller, rpc.LIST_ENTRIES, request, lambda page: page.entries, Entry
        )

    async def receipt_keys(self) -> dict[str, Any]:
        """Returns the JSON Web Key Set that verifies images' receipts."""
        response = await self._caller.call(rpc.GET_RECEIPT_KEYS, pb.GetReceiptKeysRequest())
        return dict(json.loads(response.jwks))
