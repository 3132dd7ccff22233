"""The `runwatch` command. Its flags are public; the Python names in here are not."""

import gc
import io
import os
import sys
from importlib.metadata import entry_points
from typing import Annotated, Any

import typer

from runwatch import CallError, Error, InvalidField, LimitExceeded
from runwatch._frontend.installation import has_server
from runwatch.cli import errors, exit_codes
from runwatch.cli.commands import (
    account,
    compare,
    control,
    cost,
    create,
    credits,
    demo,
    exec,
    group,
    missing_server,
    output,
    price,
    purge,
    read,
    report,
    rerun,
    wait,
    watch,
    webhook,
    workers,
)
from runwatch.cli.views.output import remark
from runwatch.shared.version import VERSION

_SWITCHES = ("--json", "--csv", "--tls", "--help", "-h", "--")
_CONTEXT = {"help_option_names": ["--help", "-h"]}

app = typer.Typer(add_completion=False, rich_markup_mode="rich", context_settings=_CONTEXT)
for _module in (
    demo,
    read,
    output,
    compare,
    group,
    workers,
    watch,
    wait,
    create,
    rerun,
    control,
    purge,
    credits,
    account,
    price,
    cost,
    exec,
    report,
    webhook,
):
    app.add_typer(_module.commands)
# The MCP server and the server's package add their own commands.
for _entry in entry_points(group="runwatch.commands"):
    app.add_typer(_entry.load())
if not has_server():
    app.add_typer(missing_server.commands)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"runwatch {VERSION}")
        raise typer.Exit


@app.callback()
def runwatch(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_show_version)
    ] = False,
) -> None:
    """Watch long-running work, wait for it, and know what it cost.

    Examples:
      runwatch demo                  see it work, with nothing to set up
      runwatch serve                 start a server
      runwatch exec -- make all      run a command as a job
      runwatch watch                 a live table
      runwatch wait ID --timeout 1h  exit 0 once it has succeeded
    """


def main() -> None:
    # Collecting garbage among all that was imported would take a sixth of a short command's time.
    gc.freeze()
    _open_closed_streams()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        sys.exit(_run(sys.argv[1:] or ["--help"]))
    except KeyboardInterrupt:
        sys.exit(exit_codes.INTERRUPTED)
    except OSError as error:
        # Python would otherwise complain when it flushes the rest of the output.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            sys.exit(exit_codes.BROKEN_PIPE)
        remark(str(error))
        sys.exit(exit_codes.CALL_FAILED)


def _open_closed_streams() -> None:
    """Gives the null device to any standard stream that a daemon has started us without."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115


def _hide_types_of_switches(command: Any) -> None:
    """Keeps Typer from printing `<bool>` beside options that take no value."""
    context = command.context_class(command, **_CONTEXT)
    for parameter in command.get_params(context):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    for inner in getattr(command, "commands", {}).values():
        _hide_types_of_switches(inner)


def _run(words: list[str]) -> int:
    root: Any = typer.main.get_command(app)
    _hide_types_of_switches(root)
    words = _command_first(words, root)
    try:
        with root.make_context("runwatch", list(words)) as context:
            root.invoke(context)
    except typer.Exit as end:
        return end.exit_code
    except typer.TyperException as error:
        # A group that was given no command has printed its help, and has nothing to add.
        if error.format_message():
            remark(errors.about_usage(error))
        return exit_codes.USAGE
    except CallError as error:
        remark(errors.about_call(error, _command(words, root)))
        is_misuse = isinstance(error, InvalidField | LimitExceeded)
        return exit_codes.USAGE if is_misuse else exit_codes.CALL_FAILED
    except Error as error:
        remark(str(error))
        return exit_codes.UNSUCCESSFUL
    return 0


def _command(words: list[str], group: Any) -> Any:
    """Returns the command or subcommand that the first words name."""
    inner = getattr(group, "commands", {}).get(words[0]) if words else None
    return _command(words[1:], inner) if inner else group


def _command_first(words: list[str], group: Any) -> list[str]:
    """Moves the command and its subcommand to the front, so that options may come before them.

    Their names may be typed in any case.
    """
    commands, at = getattr(group, "commands", {}), 0
    while at < len(words) and words[at].startswith("-"):
        at += 1 if "=" in words[at] or words[at] in _SWITCHES else 2
    if at < len(words) and (name := words[at].strip().lower()) in commands:
        return [name, *_command_first([*words[:at], *words[at + 1 :]], commands[name])]
    return words
