"""`runwatch demo`: a real server, real workers, and one Watch that shows them."""

import signal
import sys
import threading
import time
from contextlib import nullcontext, suppress
from typing import Annotated

from rich.text import Text

from runwatch._client import Client
from runwatch._errors import Error
from runwatch._frontend import formatting
from runwatch._frontend.options import Commands, switch
from runwatch._installation import has_posix_signals, require_server
from runwatch._transport.runtime import longest_sleep
from runwatch.cli import demo_story as story
from runwatch.cli.views import listings, terminal
from runwatch.cli.views.changes import ChangeDescriber
from runwatch.cli.views.live_table import LiveTable
from runwatch.cli.views.output import say
from runwatch.testing import TemporaryServer

commands = Commands("Trying it")

_TOO_LONG = 60


@commands.command()
def demo(
    web: Annotated[
        bool, switch("--web", "Keep work running, and show it in the dashboard.")
    ] = False,
) -> None:
    """Show work moving through a temporary server.

    It takes a few seconds, or with --web lasts until Ctrl-C. It uses none of your settings and
    leaves nothing behind.

    Example: runwatch demo --web
    """
    require_server("`runwatch demo`")
    if not has_posix_signals():
        raise Error("the demo's server needs POSIX signals, which this system lacks; use WSL")
    # Exiting by an exception cleans up the server, as Ctrl-C does.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    say("Starting a Runwatch server on a temporary database...")
    if web:
        _serve_dashboard()
    else:
        _tell_story()


def _serve_dashboard() -> None:
    # Every other command would pay for importing the demo's HTTP server.
    from runwatch.cli.demo.dashboard import running_demo

    with running_demo() as (url, _):
        say(f"The dashboard is at {url}/")
        say("Approve, cancel or rerun whatever you like. Ctrl-C ends the demo.")
        sys.stdout.flush()
        while True:
            time.sleep(longest_sleep())


def _tell_story() -> None:
    with TemporaryServer() as server, server.client() as rw:
        say(f"It listens on {server.address}. One Watch shows all that follows; nothing polls.")
        print()
        story.create_work(rw)
        _follow(rw)
        print()
        group, left = rw.group(story.GROUP), formatting.points(rw.balance().remaining_points)
        counts = terminal.counts(group.counts)
        say(f"In all: {counts}, for exactly {formatting.dollars(group.cost_usd)}")
        say(f"and {formatting.points(group.net_charged_points)}. Of the credits, {left} remain.")
    print(
        "\nThat server and its database are gone. For your own:\n"
        "  runwatch serve               and in other terminals:\n"
        "  runwatch watch\n"
        "  runwatch exec --cost-per-hour 2.40 -- sleep 10"
    )


def _follow(rw: Client) -> None:
    console, table, printing = terminal.console(), LiveTable(), threading.Lock()
    changes = ChangeDescriber()
    live = terminal.is_live(console)

    def narrate(line: str) -> None:
        # The main thread will notice a closed pipe, and exit.
        with printing, suppress(BrokenPipeError):
            if live:
                console.print(Text(line, "italic"))
            else:
                say(f"# {line}")

    def begin() -> None:
        for part in story.PARTS:
            threads.append(threading.Thread(target=part, args=(rw, narrate), daemon=True))
            threads[-1].start()

    threads: list[threading.Thread] = []
    with table.shown(console) if live else nullcontext():
        for event in rw.watch(
            group=story.GROUP, until_done=True, timeout=_TOO_LONG, on_synced=begin
        ):
            if live:
                table.add(event.proto)
            else:
                with printing:
                    say(listings.event_line(event.proto, changes, scopes=False))
        if not rw.group(story.GROUP).done:
            raise Error(f"the demo's work did not finish within {_TOO_LONG} seconds")
        for thread in threads:
            thread.join()
