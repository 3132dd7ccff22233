"""The `runwatch` command. Its flags are public; the Python names in here are not."""

import sys

import typer

from runwatch._errors import Error
from runwatch.cli import operating

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.add_typer(operating.commands)


def main() -> None:
    try:
        app()
    except Error as error:
        sys.exit(f"runwatch: {error}")
