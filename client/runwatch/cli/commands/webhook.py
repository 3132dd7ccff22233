"""`runwatch webhook`."""

from itertools import islice
from typing import Annotated, Any

import typer

from runwatch._frontend import parsers
from runwatch._frontend.connection import ConnectionOptions
from runwatch._frontend.options import duration, option, option_groups, trimmed
from runwatch.cli.options import common, filters
from runwatch.cli.views import webhooks
from runwatch.cli.views.output import remark, say, say_json, say_json_line
from runwatch.v1.webhook_service_pb2 import (
    CreateWebhookResponse,
    RedeliverResponse,
    RotateWebhookSecretResponse,
)

commands = typer.Typer()
_webhook = typer.Typer(no_args_is_help=True, help="Have events posted to HTTP endpoints.")
commands.add_typer(_webhook, name="webhook", rich_help_panel="Acting")

_TYPES = (
    "operation.ended (the default), operation.state_changed, operation.approval_requested or "
    "group.budget_warning."
)

_Id = Annotated[str, typer.Argument(metavar="WEBHOOK", help="The webhook's id.", callback=trimmed)]


@_webhook.command()
@option_groups(selection=filters.filter_options, server=ConnectionOptions)
def add(
    server: ConnectionOptions,
    selection: dict[str, Any],
    url: Annotated[str, typer.Argument(metavar="URL", help="Where to post.", callback=trimmed)],
    type: Annotated[list[str] | None, option("--type", "TYPE", _TYPES)] = None,
    as_json: common.Json = False,
) -> None:
    """Add a webhook, and print its id and its secret.

    Examples:
      runwatch webhook add https://hooks.example/T1 --state failed,timed_out
      runwatch webhook add https://hooks.example/T2 --type group.budget_warning
    """
    with server.connect() as rw:
        webhook = rw.create_webhook(url, types=parsers.split(type) if type else None, **selection)
    if as_json:
        say_json(CreateWebhookResponse(webhook=webhook.proto, secret=webhook.secret))
    else:
        say(f"Id        {webhook.id}")
        say(f"Secret    {webhook.secret}")
        remark("the receiver verifies requests with this secret; it is not shown again")


@_webhook.command("list")
@option_groups(server=ConnectionOptions)
def list_webhooks(server: ConnectionOptions, as_json: common.JsonLines = False) -> None:
    """List the webhooks, and say why any is disabled.

    Example: runwatch webhook list
    """
    with server.connect() as rw:
        if as_json:
            for webhook in rw.webhooks():
                say_json_line(webhook.proto)
        elif not webhooks.show_webhooks(rw.webhooks()):
            remark("there is no webhook; `runwatch webhook add URL` makes one")


@_webhook.command()
@option_groups(server=ConnectionOptions)
def deliveries(
    server: ConnectionOptions,
    id: _Id,
    state: Annotated[
        str | None, option("--state", "STATE", "pending, delivered or failed.")
    ] = None,
    limit: common.Limit = None,
    as_json: common.JsonLines = False,
) -> None:
    """List a webhook's deliveries, the newest first.

    Example: runwatch webhook deliveries wh_06HAU --state failed
    """
    shown = common.screenful(limit, for_people=not as_json)
    with server.connect() as rw:
        found = rw.deliveries(id, state=state)
        if as_json:
            for delivery in islice(found, limit):
                say_json_line(delivery.proto)
        elif not webhooks.show_deliveries(islice(found, shown or limit)):
            remark("no delivery matches")
        if shown and next(found, None):
            remark(f"these are the latest {shown}; --limit N or a pipe gives more")


@_webhook.command()
@option_groups(server=ConnectionOptions)
def redeliver(
    server: ConnectionOptions,
    id: _Id,
    delivery: Annotated[
        str | None,
        typer.Argument(metavar="DELIVERY", help="Default: all that failed.", callback=trimmed),
    ] = None,
    as_json: common.Json = False,
) -> None:
    """Send deliveries again, and enable a disabled webhook.

    Example: runwatch webhook redeliver wh_06HAU
    """
    with server.connect() as rw:
        queued = rw.redeliver(id, delivery)
    if as_json:
        say_json(RedeliverResponse(queued=queued))
    else:
        say(f"Queued {queued:,} {'delivery' if queued == 1 else 'deliveries'}; {id} is enabled.")


@_webhook.command()
@option_groups(server=ConnectionOptions)
def rotate(
    server: ConnectionOptions,
    id: _Id,
    overlap: Annotated[
        float | None,
        duration("--overlap", "How long the old secret signs too. Default: 24h."),
    ] = None,
    as_json: common.Json = False,
) -> None:
    """Give a webhook a new secret, and print it. Its id and its deliveries stay.

    Examples:
      runwatch webhook rotate wh_06HAU
      runwatch webhook rotate wh_06HAU --overlap 0
    """
    with server.connect() as rw:
        webhook = rw.rotate_webhook_secret(id, overlap=overlap)
    if as_json:
        say_json(RotateWebhookSecretResponse(webhook=webhook.proto, secret=webhook.secret))
    else:
        say(f"Id        {webhook.id}")
        say(f"Secret    {webhook.secret}")
        # The server's clock may be ahead of this one, so an overlap of 0 is not told by the time.
        old = overlap != 0 and webhooks.previous_secret(webhook)
        remark(
            f"give this secret to the receiver; it is not shown again, and {old or 'only it signs'}"
        )


@_webhook.command()
@option_groups(server=ConnectionOptions)
def remove(server: ConnectionOptions, id: _Id) -> None:
    """Remove a webhook, and drop what it has not delivered.

    Example: runwatch webhook remove wh_06HAU
    """
    with server.connect() as rw:
        rw.delete_webhook(id)
    say(f"Removed {id}.")
