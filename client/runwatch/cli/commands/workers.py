"""`runwatch workers`."""

from itertools import islice

from runwatch._frontend.connection import Server
from runwatch._frontend.options import Commands
from runwatch.cli.options import common
from runwatch.cli.views.output import remark, say_json_lines
from runwatch.cli.views.workers import show_workers

commands = Commands("Looking")


@commands.command()
def workers(server: Server, limit: common.Limit = None, as_json: common.JsonLines = False) -> None:
    """List the workers that are here: what each takes, and how busy it is.

    Examples:
      runwatch workers
      runwatch workers --workspace '*' --json
    """
    shown = common.screenful(limit, for_people=not as_json)
    with server.connect() as rw:
        found = rw.workers(limit=shown + 1 if shown else limit)
        if as_json:
            say_json_lines(found)
        else:
            show_workers((one.proto for one in islice(found, shown)), scopes=server.many_scopes)
        if next(found, None):
            remark(f"these are the first {shown} by name; --limit N or a pipe gives more")
