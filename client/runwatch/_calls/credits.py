"""Credit points and receipts."""

import json
from typing import Any

from runwatch._snapshots.generation import Balance
from runwatch._transport.caller import Caller, new_request_id
from runwatch._values import Money, to_money
from runwatch.v1 import credit_service_pb2 as pb


async def grant(caller: Caller, points: Money, *, request_id: str | None = None) -> Balance:
    """Adds points. Pass a payment's own id as `request_id`, and it is credited once for good."""
    request = pb.GrantRequest(
        points=to_money(points, "points"),
        request_id=new_request_id() if request_id is None else request_id,
        scope=caller.scope(),
    )
    return Balance((await caller.call("Grant", request)).balance)


async def balance(caller: Caller) -> Balance:
    request = pb.GetBalanceRequest(scope=caller.scope())
    return Balance((await caller.call("GetBalance", request)).balance)


async def receipt_keys(caller: Caller) -> dict[str, Any]:
    """The JSON Web Key Set that verifies images' receipts."""
    response = await caller.call("GetReceiptKeys", pb.GetReceiptKeysRequest())
    return dict(json.loads(response.jwks))
