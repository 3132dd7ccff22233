"""list_prices, and the prices at which images are ordered."""

from collections.abc import Mapping
from decimal import Decimal
from itertools import islice

from runwatch._frontend import formatting
from runwatch._transport import rpc
from runwatch.mcp import arguments, pages, values
from runwatch.mcp import schemas as s
from runwatch.mcp.call import Call
from runwatch.mcp.refusals import AdvisedRefusal
from runwatch.mcp.tool import FREE, tool
from runwatch.mcp.tools.orders import Order
from runwatch.mcp.values import Answer
from runwatch.v1.credit_service_pb2 import ListPricesRequest

_PRICE = s.record({"model": s.TEXT, "points_per_image": s.NUMBER})
_PAGE_SIZE = 100
_MOST_NAMED = 10
_NO_PRICES = "No model has a price, so an order is refused if points are metered; tell the user."


class ListPrices(arguments.Arguments):
    cursor: arguments.Cursor = ""


@tool(
    "List models' prices",
    s.record({"prices": s.array(_PRICE), "next_cursor": s.NEXT_CURSOR}, hint=s.TEXT),
    f"Lists the models that have a price. generate_image charges it for each image. {FREE}",
)
async def list_prices(call: Call, asked: ListPrices) -> Answer:
    async def read(size: int) -> tuple[list[Answer], str]:
        request = ListPricesRequest(page_size=size, page_token=asked.cursor)
        page = await call.rpc(rpc.LIST_PRICES, request)
        prices = [
            {"model": price.name, "points_per_image": values.number(price.points_per_image)}
            for price in page.prices
        ]
        return prices, page.next_page_token

    prices, cursor = await pages.from_server(read, _PAGE_SIZE)
    hint = None if prices or asked.cursor else _NO_PRICES
    return {"prices": prices} | pages.continuation(cursor, hint)


async def for_tasks(call: Call, order: Order, models: Mapping[str, str]) -> dict[str, Decimal]:
    """Returns the price for each task's id, given its model, or refuses a model that has none.

    A task that exists keeps its price, so that a repeat matches it. The server refuses a price
    that is not the listed one, so stating it closes the gap between this read and the create.
    """
    stored = call.client.list(ids=list(models), kinds="generation")
    prices = {
        task.id: Decimal(task._message.generation.spec.points_per_image) async for task in stored
    }
    if new := {id: model for id, model in models.items() if id not in prices}:
        listed = await _listed(call)
        unpriced = [model for model in new.values() if model not in listed]
        if unpriced and (await call.client.balance(account=order.payer or None)).metered:
            await order.require_unused(call)
            raise _unpriced(unpriced[0], listed)
        prices |= {id: listed.get(model, Decimal(0)) for id, model in new.items()}
    return prices


async def require_none(call: Call, order: Order, name: str) -> None:
    """Refuses a new run or job with a model's name, which its worker may serve free of charge."""
    if order.is_stored or name not in await _listed(call):
        return
    await order.require_unused(call)
    raise AdvisedRefusal(
        f"{name!r:.100} is an image model that has a price, so nothing was started",
        call.offer.advice("Order its images with generate_image.")
        or "This connection cannot order images, so tell the user.",
    )


async def _listed(call: Call) -> dict[str, Decimal]:
    return {one.name: Decimal(one.proto.points_per_image) async for one in call.client.prices()}


def _unpriced(model: str, listed: Mapping[str, Decimal]) -> AdvisedRefusal:
    cause = f"the model {model!r:.100} has no price, so nothing was started or charged"
    if not listed:
        return AdvisedRefusal(cause, "No model has one, so ask the user to run `runwatch price`.")
    offers = [
        f"{name!r:.100} ({formatting.points(str(points))} an image)"
        for name, points in islice(listed.items(), _MOST_NAMED)
    ]
    more = "; list_prices has more" if len(listed) > _MOST_NAMED else ""
    return AdvisedRefusal(cause, f"Choose a model that has one: {', '.join(offers)}{more}.")
