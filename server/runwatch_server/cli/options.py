"""The options that several of the operator's commands share."""

from typing import Annotated, Any

import typer

from runwatch.shared import durations
from runwatch.shared.limits import LONGEST_SECONDS


def setting(variable: str, help: str, metavar: str, **options: Any) -> Any:
    return typer.Option(envvar=f"RUNWATCH_{variable}", help=help, metavar=metavar, **options)


def text_setting(variable: str, help: str, metavar: str) -> Any:
    return setting(variable, help, metavar, parser=str.strip)


def duration(help: str, longest: float = LONGEST_SECONDS, **options: Any) -> Any:
    def seconds(text: str) -> float:
        if not 0.01 <= (length := durations.seconds(text)) <= longest:
            raise typer.BadParameter(f"{text!r} is not between 0.01 and {longest:,} seconds")
        return length

    return typer.Option(help=help, metavar="DURATION", parser=seconds, **options)


def split(values: list[str] | None) -> list[str]:
    return [name.strip() for value in values or () for name in value.split(",")]


Db = Annotated[str, text_setting("DB", "A SQLite file or a postgresql:// URL.", "DB")]
