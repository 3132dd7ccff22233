"""Starts work once for each account's idempotency key.

The key gives both the operation's id and the request_id. The id holds for every token and for as
long as the operation is kept; the request_id holds for a day even if the operation is deleted.
"""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from runwatch import (
    IdTaken,
    InvalidField,
    LimitExceeded,
    NotFound,
    Operation,
    RequestIdReused,
    Spec,
)
from runwatch._transport import rpc
from runwatch.mcp import arguments
from runwatch.mcp.call import Call
from runwatch.mcp.refusals import AdvisedRefusal
from runwatch.v1.worker_service_pb2 import BatchCreateRequest

_STARTED = "this idempotency_key has already started"


class Start(arguments.Arguments):
    idempotency_key: str = Field(
        min_length=1, max_length=256, description="Unique to this order, such as a UUID."
    )
    group_id: str = Field("", description="A group to join.")
    parent_id: arguments.Selector = Field(None, description="Unfinished work that it is part of.")
    tags: dict[str, str] = Field({}, description="Labels for lists and usage.")
    account: arguments.Selector = Field(None, description="The customer who pays.")


@dataclass(frozen=True)
class Order:
    id: str
    # The account that pays, which is empty for none.
    payer: str
    # These are the keywords that all of its specs share.
    labels: dict[str, Any]
    is_stored: bool

    async def create(self, call: Call, *specs: Spec) -> Operation:
        """Creates all the specs or none, and returns the first one's operation as it is now."""
        request = BatchCreateRequest(specs=[spec.proto for spec in specs], request_id=self.id)
        try:
            await call.rpc(rpc.BATCH_CREATE, request)
        except (IdTaken, RequestIdReused):
            await self._started(call)
            raise RequestIdReused(f"{_STARTED} {self.id}, with other arguments") from None
        except InvalidField as refusal:
            if "price" not in refusal.metadata:
                raise
            raise AdvisedRefusal(
                "a price has just changed, so nothing was started",
                "Check it with list_prices, and call again.",
            ) from None
        return await self._started(call)

    async def require_unused(self, call: Call) -> None:
        """Refuses a key that has started work, even if that has been deleted.

        Only a create can ask the server about a request_id. This one starts nothing, since its
        parent does not exist.
        """
        try:
            await self.create(call, Spec.run(id=self.id, parent=f"{self.id}-absent"))
        except NotFound as refusal:
            if not refusal.field.endswith("parent_id"):
                raise

    async def _started(self, call: Call) -> Operation:
        try:
            return await call.get(self.id)
        except NotFound:
            raise NotFound(f"{_STARTED} {self.id}, which has been deleted since") from None


async def prepare(call: Call, asked: Start) -> Order:
    account = call.offer.account or asked.account
    payer = await _payer(call, account, asked.parent_id)
    id = f"mcp_{_hash(json.dumps([payer, asked.idempotency_key]))[:32]}"
    # Work is also stored under ids that were made from the key alone, for whichever account.
    ids = [id, f"mcp_{_hash(asked.idempotency_key)[:24]}"]
    found = [one async for one in call.client.list(ids=ids) if one.account == payer]
    earlier = found[0] if found else None
    group = asked.group_id
    if earlier and call.group_name(earlier.group_id) == group:
        group = earlier.group_id
    elif group:
        group = await call.group_to_join(group)
    labels = {"group": group, "parent": asked.parent_id, "tags": asked.tags, "account": account}
    return Order(earlier.id if earlier else id, payer, labels, is_stored=bool(earlier))


async def _payer(call: Call, account: str | None, parent_id: str | None) -> str:
    """A child that names no account has its parent's."""
    if account or not parent_id:
        return account or ""
    try:
        parent = await call.get(parent_id)
    except (NotFound, InvalidField, LimitExceeded) as refusal:
        raise type(refusal)(f"parent_id: {refusal.message}") from None
    return parent.account


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
