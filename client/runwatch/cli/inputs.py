"""States, times, money, tags and JSON as people type or save them."""

import json
import re
import sys
from collections.abc import Iterable
from datetime import UTC, datetime, time, timedelta
from pathlib import Path
from typing import Any

import typer

from runwatch.cli import durations

KINDS = ("run", "job", "generation")
STATES = (
    *("queued", "starting", "running", "awaiting_approval"),
    *("succeeded", "failed", "cancelled", "timed_out"),
)
_OTHER_SPELLINGS = {"canceled": "cancelled", "awaiting": "awaiting_approval"}
_DAYS_AGO = {"today": 0, "yesterday": 1}
# An input may be 1 MiB. Indentation and UTF-16 make its file several times that.
_LARGEST_FILE = 16 * 2**20


def states(values: Iterable[str]) -> list[str]:
    return [_choice(text, STATES, "state", "--state") for text in _split(values)]


def kinds(values: Iterable[str]) -> list[str]:
    return [kind(text) for text in _split(values)]


def kind(text: str, hint: str = "--kind") -> str:
    return _choice(text, KINDS, "kind", hint)


def _split(values: Iterable[str]) -> list[str]:
    return [part for value in values for part in value.strip(", ").split(",")]


def _choice(text: str, choices: tuple[str, ...], noun: str, hint: str) -> str:
    letters = re.sub(r"[\s_-]", "", text.lower()).removeprefix(noun)
    known = {choice.replace("_", ""): choice for choice in choices} | _OTHER_SPELLINGS
    if known.get(letters) not in choices:
        raise typer.BadParameter(f"{text!r} is not one of {', '.join(choices)}", param_hint=hint)
    return known[letters]


def tags(values: Iterable[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in values:
        key, equals, value = (part.strip() for part in text.partition("="))
        if not key or not equals:
            raise typer.BadParameter(f"{text!r} is not KEY=VALUE", param_hint="--tag")
        if found.setdefault(key, value) != value:
            raise typer.BadParameter(f"{key!r} has two values; keep one", param_hint="--tag")
    return found


def money(text: str) -> str:
    """Checked here too, since `exec` sends its rate only after it has made its job."""
    amount = text.strip().removeprefix("$").lstrip()
    if not re.fullmatch(r"(?=\.?\d)\d{0,9}(\.\d{0,9}0*)?", amount, re.ASCII):
        raise typer.BadParameter(
            f"{text!r} is not an amount such as 1250.50: no sign or comma, and at most nine "
            "digits on each side of the point"
        )
    return amount


def moment(text: str) -> datetime:
    """`2026-03-01`, `2026-03-01 14:30+01:00`, `14:30`, `yesterday`, `2h`. No zone means local."""
    try:
        return _moment(text.strip().lower()).astimezone(UTC)
    except (ValueError, OverflowError, typer.BadParameter):
        raise typer.BadParameter(
            f"{text!r} is not a time such as 2026-03-01, '2026-03-01 14:30' or "
            "2026-03-01T14:30Z (the year first), nor an age such as 2h"
        ) from None


def _moment(text: str) -> datetime:
    today = datetime.combine(datetime.now(), time())
    if text == "now":
        return datetime.now(UTC)
    if text in _DAYS_AGO:
        return today - timedelta(days=_DAYS_AGO[text])
    if re.fullmatch(r"\d{9,}(\.\d+)?", text):
        return datetime.fromtimestamp(float(text), UTC)
    if re.match(r"\d\d?:", text):
        return datetime.combine(today, time.fromisoformat(_iso(text)))
    if re.match(r"\d{4}[-/]|\d{8}", text):
        return datetime.fromisoformat(_iso(text))
    return datetime.now(UTC) - timedelta(seconds=durations.seconds(text.removesuffix("ago")))


def _iso(text: str) -> str:
    padded = re.sub(r"(?<![\d.,])\d(?!\d)", r"0\g<0>", " ".join(text.replace("/", "-").split()))
    return re.sub(r" ?(utc|gmt|z)$", "Z", re.sub(r" (?=[+-])", "", padded)).upper()


def json_input(text: str | None, file: Path | None) -> Any:
    if file is None:
        return None if text is None else _json(text, "--input")
    if text is not None:
        raise typer.BadParameter("give --input or --input-file, not both")
    try:
        with sys.stdin.buffer if file == Path("-") else file.open("rb") as source:
            saved = source.read(_LARGEST_FILE + 1)
    except OSError as error:
        problem = f"cannot read {file}: {error.strerror}"
        raise typer.BadParameter(problem, param_hint="--input-file") from None
    if len(saved) > _LARGEST_FILE:
        problem = f"{file} is far over the limit of 1 MiB; pass a link to it instead"
        raise typer.BadParameter(problem, param_hint="--input-file")
    return _json(saved, "--input-file")


def _json(source: str | bytes, flag: str) -> Any:
    try:
        return json.loads(source)
    except UnicodeDecodeError:
        problem = "it is not Unicode text; save it as UTF-8"
    except RecursionError:
        problem = "it is nested too deeply; 24 levels are allowed"
    except ValueError as error:
        problem = f"it is not JSON ({error})"
        if flag == "--input":
            problem += """; quote it as in '{"n": 1}', or name a file with --input-file"""
    raise typer.BadParameter(problem, param_hint=flag)
