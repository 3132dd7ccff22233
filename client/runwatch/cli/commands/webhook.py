"""`runwatch webhook`."""

from itertools import islice
from typing import Annotated

from runwatch._frontend import parsers
from runwatch._frontend.connection import Server
from runwatch._frontend.options import Commands, argument, duration, option, trimmed
from runwatch.cli.options import common
from runwatch.cli.options.filters import Filters
from runwatch.cli.views import webhooks
from runwatch.cli.views.output import remark, say, say_json, say_json_lines
from runwatch.v1 import webhook_service_pb2 as pb

commands = Commands("Acting")
_webhook = commands.subcommands(
    "webhook", no_args_is_help=True, help="Have events posted to HTTP endpoints."
)

_TYPES = (
    "operation.ended (the default), operation.state_changed, operation.approval_requested or "
    "group.budget_warning."
)

_Id = Annotated[str, argument("WEBHOOK", "The webhook's id.", callback=trimmed)]


@_webhook.command()
def add(
    selection: Filters,
    server: Server,
    url: Annotated[str, argument("URL", "Where to post.", callback=trimmed)],
    type: Annotated[list[str] | None, option("TYPE", _TYPES)] = None,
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
        say_json(pb.CreateWebhookResponse(webhook=webhook.proto, secret=webhook.secret))
    else:
        webhooks.show_secret(webhook)
        remark("the receiver verifies requests with this secret; it is not shown again")


@_webhook.command("list")
def list_webhooks(server: Server, as_json: common.JsonLines = False) -> None:
    """List the webhooks, and say why any is disabled.

    Example: runwatch webhook list
    """
    with server.connect() as rw:
        if as_json:
            say_json_lines(rw.webhooks())
        else:
            webhooks.show_webhooks(rw.webhooks())


@_webhook.command()
def deliveries(
    server: Server,
    id: _Id,
    state: Annotated[str | None, option("STATE", "pending, delivered or failed.")] = None,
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
            say_json_lines(islice(found, limit))
        else:
            webhooks.show_deliveries(islice(found, shown or limit))
        if shown and next(found, None):
            remark(f"these are the latest {shown}; --limit N or a pipe gives more")


@_webhook.command()
def redeliver(
    server: Server,
    id: _Id,
    delivery: Annotated[
        str | None, argument("DELIVERY", "Default: all that failed.", callback=trimmed)
    ] = None,
    as_json: common.Json = False,
) -> None:
    """Send deliveries again, and enable a disabled webhook.

    Example: runwatch webhook redeliver wh_06HAU
    """
    with server.connect() as rw:
        queued = rw.redeliver(id, delivery)
    if as_json:
        say_json(pb.RedeliverResponse(queued=queued))
    else:
        say(f"Queued {queued:,} {'delivery' if queued == 1 else 'deliveries'}; {id} is enabled.")


@_webhook.command()
def rotate(
    server: Server,
    id: _Id,
    overlap: Annotated[
        float | None, duration("How long the old secret signs too. Default: 24h.")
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
        say_json(pb.RotateWebhookSecretResponse(webhook=webhook.proto, secret=webhook.secret))
    else:
        webhooks.show_secret(webhook)
        # The server's clock may be ahead of this one, so an overlap of 0 is not told by the time.
        old = overlap != 0 and webhooks.previous_secret(webhook)
        remark(
            f"give this secret to the receiver; it is not shown again, and {old or 'only it signs'}"
        )


@_webhook.command()
def remove(server: Server, id: _Id) -> None:
    """Remove a webhook, and drop what it has not delivered.

    Example: runwatch webhook remove wh_06HAU
    """
    with server.connect() as rw:
        rw.delete_webhook(id)
    say(f"Removed {id}.")
