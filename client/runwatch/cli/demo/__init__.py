"""`runwatch demo`: a real server, real workers, and one Watch that shows them."""

import signal
import sys
import threading
from contextlib import nullcontext, suppress

from rich.text import Text

from runwatch._client import Client
from runwatch._errors import Error
from runwatch.cli import listings, screen, words
from runwatch.cli.board import Board
from runwatch.cli.connecting import Server
from runwatch.cli.demo import story
from runwatch.cli.demo.server import temporary_server
from runwatch.cli.output import say

_TOO_LONG = 60


def show() -> None:
    # So that the server is cleaned up, as it is on Ctrl-C.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    say("Starting a Runwatch server on a temporary database...")
    with temporary_server() as address, Server(address).connect() as rw:
        say(f"It listens on {address}. One Watch shows all that follows; nothing polls.")
        print()
        story.create_work(rw)
        _follow(rw)
        print()
        group, left = rw.group(story.GROUP), words.points(rw.balance().remaining_points)
        say(f"In all: {screen.counts(group.counts)}, for exactly {words.dollars(group.cost_usd)}")
        say(f"and {words.points(group.net_charged_points)}. Of the credits, {left} remain.")
    print(
        "\nThat server and its database are gone. For your own:\n"
        "  runwatch serve               and in other terminals:\n"
        "  runwatch watch\n"
        "  runwatch exec --cost-per-hour 2.40 -- sleep 10"
    )


def _follow(rw: Client) -> None:
    console, board, printing = screen.console(), Board(), threading.Lock()
    live = screen.is_live(console)

    def narrate(line: str) -> None:
        # A closed pipe is for the main thread to find.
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
    with board.shown(console) if live else nullcontext():
        for event in rw.watch(
            group=story.GROUP, until_done=True, timeout=_TOO_LONG, on_synced=begin
        ):
            if live:
                board.add(event.proto)
            else:
                with printing:
                    say(listings.event_line(event.proto, scopes=False))
        if not rw.group(story.GROUP).done:
            raise Error(f"the demo's work did not finish within {_TOO_LONG} seconds")
        for thread in threads:
            thread.join()
