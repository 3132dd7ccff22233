"""Methods for accounts, prices, credit points and receipts."""

import json
from collections.abc import AsyncGenerator
from typing import Any

from runwatch._api.base import ClientBase
from runwatch._calls import pages
from runwatch._models.accounting import Account, Entry, Price
from runwatch._models.generation import Balance
from runwatch._models.operation import Operation
from runwatch._transport import rpc
from runwatch._transport.caller import new_request_id
from runwatch._values.empty import optional_text, optional_texts, required_text
from runwatch._values.scalars import Money, Several, several, to_money
from runwatch.shared.errors import invalid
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

    async def set_account(
        self, account: str, *, max_parallel: int | None = None, clear: Several = None
    ) -> Account:
        """Limits how much of an account's work may be active at once. With 0, none is claimed.

        The account "*" is the default for all that have no limit of their own.
        `clear="max_parallel"` removes a limit.
        """
        request = pb.SetAccountRequest(
            account=required_text(account, "account"),
            max_parallel=max_parallel,
            clear=several(clear, "clear"),
        )
        return Account((await self._caller.call_in_scope(rpc.SET_ACCOUNT, request)).account)

    def accounts(self, names: Several = None) -> AsyncGenerator[Account, None]:
        """Yields, by name, the accounts that have a limit of their own or work that takes a slot.

        With up to 1,000 `names`, it yields exactly those. The name "*" gives the default.
        """
        request = pb.ListAccountsRequest(
            accounts=optional_texts(names, "names"), scope=self._caller.scope()
        )
        return pages.items(
            self._caller, rpc.LIST_ACCOUNTS, request, lambda page: page.accounts, Account
        )

    async def set_price(
        self, name: str, *, points_per_image: Money | None = None, clear: Several = None
    ) -> Price:
        """Sets what new generation tasks of the model `name` are charged for an image.

        A task that states another price is refused. `clear="points_per_image"` removes the price.
        """
        cleared = {one.strip().lower() for one in several(clear, "clear")}
        if cleared - {"points_per_image"}:
            raise invalid("clear", f"is {clear!r}; only points_per_image can be cleared")
        if cleared and points_per_image is not None:
            raise invalid("clear", "names points_per_image, which is also set; keep one")
        # On the wire a price that is left out is removed.
        if not cleared and points_per_image is None:
            problem = 'is required; to remove the price, pass clear="points_per_image"'
            raise invalid("points_per_image", problem)
        request = pb.SetPriceRequest(
            name=required_text(name, "name"),
            points_per_image=to_money(points_per_image, "points_per_image"),
        )
        return Price((await self._caller.call_in_scope(rpc.SET_PRICE, request)).price)

    def prices(self) -> AsyncGenerator[Price, None]:
        """Yields the scope's prices, in the order of their names."""
        request = pb.ListPricesRequest(scope=self._caller.scope())
        return pages.items(self._caller, rpc.LIST_PRICES, request, lambda page: page.prices, Price)

    async def receipt_keys(self) -> dict[str, Any]:
        """Returns the JSON Web Key Set that verifies images' receipts."""
        response = await self._caller.call(rpc.GET_RECEIPT_KEYS, pb.GetReceiptKeysRequest())
        return dict(json.loads(response.jwks))
