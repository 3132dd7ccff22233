"""The `runwatch` command. Its flags are public; the Python names in here are not."""

import io
import os
import sys
from collections.abc import Container
from typing import Annotated, Any

import typer

from runwatch._errors import CallError, Error, InvalidField, LimitExceeded
from runwatch.cli import (
    complaints,
    executing,
    exits,
    following,
    mcp_command,
    operating,
    reading,
    steering,
)
from runwatch.cli.output import remark

# Typer has this class from Click or from its own copy of Click, and exports it from neither.
_UsageError: Any = typer.BadParameter.__base__
_SWITCHES = ("--json", "--tls", "--help", "-h")

app = typer.Typer(
    add_completion=False,
    rich_markup_mode="rich",
    context_settings={"help_option_names": ["--help", "-h"]},
)
for _module in (reading, following, steering, executing, operating, mcp_command):
    app.add_typer(_module.commands)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"runwatch {version('runwatch')}")
        raise typer.Exit


@app.callback()
def runwatch(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_show_version)
    ] = False,
) -> None:
    """Watch long-running work, wait for it, and know what it cost.

    Examples:
      runwatch demo                           see it work, with nothing to set up
      runwatch serve                          start a server
      runwatch exec --id nightly -- make all  run a command as a job
      runwatch watch                          a live table
      runwatch wait nightly --timeout 1h      exit 0 once it has succeeded
    """


@app.command(rich_help_panel="Trying it")
def demo() -> None:
    """Show work moving through a temporary server.

    It takes a few seconds, uses none of your settings and leaves nothing behind.

    Example: runwatch demo
    """
    from runwatch.cli.demo import show

    show()


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        sys.exit(_run(sys.argv[1:] or ["--help"]))
    except KeyboardInterrupt:
        sys.exit(exits.INTERRUPTED)
    except OSError as error:
        # Or Python would complain as it flushes the rest.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            sys.exit(exits.BROKEN_PIPE)
        remark(str(error))
        sys.exit(exits.CALL_FAILED)


def _run(words: list[str]) -> int:
    root: Any = typer.main.get_command(app)
    try:
        with root.make_context("runwatch", _command_first(words, root.commands)) as context:
            root.invoke(context)
    except typer.Exit as end:
        return end.exit_code
    except _UsageError as error:
        # A group that was given no command has printed its help, and has nothing to add.
        if error.format_message():
            remark(complaints.about_usage(error))
        return exits.USAGE
    except CallError as error:
        remark(complaints.about_call(error))
        return exits.USAGE if isinstance(error, InvalidField | LimitExceeded) else exits.CALL_FAILED
    except Error as error:
        remark(str(error))
        return exits.UNSUCCESSFUL
    return 0


def _command_first(words: list[str], commands: Container[str]) -> list[str]:
    """`runwatch --address A get ID` means `runwatch get --address A ID`."""
    at = 0
    while at < len(words) and words[at].startswith("-"):
        at += 1 if "=" in words[at] or words[at] in _SWITCHES else 2
    if at < len(words) and words[at] in commands:
        return [words[at], *words[:at], *words[at + 1 :]]
    return words
