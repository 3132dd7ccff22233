"""`runwatch demo`: the first seconds of the story, as one Watch shows them."""

from collections import Counter
from contextlib import nullcontext

from rich.console import Console
from rich.text import Text

from runwatch import Client, Error
from runwatch._frontend import formatting
from runwatch._transport.threads import THREADS, drive, in_thread
from runwatch.cli.demo import story
from runwatch.cli.demo.workers import Settings
from runwatch.cli.views import listings, terminal
from runwatch.cli.views.changes import ChangeDescriber
from runwatch.cli.views.live_table import LiveTable
from runwatch.cli.views.output import say
from runwatch.testing import TemporaryServer

_SETTINGS = Settings(image_site="https://example.com", speed=3)
_TOO_LONG = 60
_MOST_LINES = 30
# Each is said the first time that work of this name enters this state. The demo ends after all.
_CAPTIONS = {
    ("eval-suite", "queued"): "{id} found no machine. It waits in the queue, at no cost.",
    ("pay-invoice", "awaiting_approval"): "{id} waits for an approval, and gets it.",
    ("pay-invoice", "succeeded"): "{id} has been paid. Its result is {result}",
    ("train-ranker", "queued"): "{id} lost its spot machine. The server queues it again.",
    ("train-ranker", "succeeded"): "{id} has finished, and its slot goes to the next trial.",
    ("finetune-llama", "running"): "{id} has found a machine. Its cost runs, until a cancel.",
    ("finetune-llama", "cancelled"): "{id} is cancelled. Its worker heard at once.",
    ("fetch-page", "succeeded"): "{id} is done. Its cost counts in the budget of {parent}.",
    ("product-shots", "succeeded"): "One of the four images of {id} failed, and is refunded.",
}


def show() -> None:
    with TemporaryServer() as server, server.client() as rw:
        say(f"It listens on {server.address}. One Watch shows all that follows.")
        print()
        with story.running(rw, _SETTINGS):
            _follow(rw)
            total, states = rw.usage().total, Counter[str](work.state for work in rw.list())
        print()
        say(f"In all: {formatting.tally(states)},")
        spent = formatting.dollars(total.cost_usd), formatting.points(total.net_charged_points)
        say(f"for exactly {' and '.join(spent)}.")
    print(
        "\nThat server and its database are gone. For your own:\n"
        "  runwatch serve               and in other terminals:\n"
        "  runwatch watch\n"
        "  runwatch exec --cost-per-hour 2.40 -- sleep 10"
    )


def _follow(rw: Client) -> None:
    console, table = terminal.console(), LiveTable()
    # The queued trials would otherwise fill a tall terminal.
    console.height = min(console.height, _MOST_LINES)
    with table.shown(console) if terminal.is_live(console) else nullcontext():
        # Raised within gRPC, a Ctrl-C could leave the channel that the workers share locked.
        narration = in_thread(_narrate(rw, console, table))
        try:
            drive(THREADS.result(narration))
        finally:
            narration.cancel()


async def _narrate(rw: Client, console: Console, table: LiveTable) -> None:
    live, captions, changes = terminal.is_live(console), dict(_CAPTIONS), ChangeDescriber()
    for event in rw.watch(after=0, timeout=_TOO_LONG):
        work = event.operation
        table.add(event.proto)
        line = listings.event_line(event.proto, changes, scopes=False)
        if event.cause == "create" or event.previous_state == work.state:
            continue
        if not live:
            say(line)
        if caption := captions.pop((work.name, work.state), None):
            caption = caption.format(id=work.id, result=work.result, parent=work.parent_id)
            console.print(Text(caption, "italic")) if live else say(f"# {caption}")
            if work.state == "awaiting_approval":
                rw.approve(work.id, key="wire")
            elif work.state == "running":
                rw.cancel(work.id, reason="wrong data")
        if not captions:
            return
    raise Error(f"the demo's work did not get far enough within {_TOO_LONG} seconds")
