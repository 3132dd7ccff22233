"""`runwatch demo`: a real server, real workers, and a display of them."""

import signal
import sys
from typing import Annotated

from runwatch import Error
from runwatch._frontend.installation import has_posix_signals, require_server
from runwatch._frontend.options import Commands, switch
from runwatch.cli.views.output import say

commands = Commands("Trying it")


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
    # Every other command would pay for importing the demo and its HTTP server.
    from runwatch.cli.demo import dashboard, terminal

    dashboard.serve() if web else terminal.show()
