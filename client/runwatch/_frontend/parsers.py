"""Parses states, times, money, tags and JSON as people type or save them."""

import re
import sys
from collections.abc import Iterable
from datetime import UTC, datetime, time, timedelta, tzinfo
from pathlib import Path
from typing import Any

import typer

from runwatch._values.json import RepeatedKey, parse_json
from runwatch.shared import durations
from runwatch.shared import money as _money
from runwatch.shared.enums import KINDS, LIST_ORDERS, STATES, EnumWords
from runwatch.shared.errors import CallError, InvalidField
from runwatch.shared.limits import JSON_DEPTH, PAYLOAD_BYTES

_DAYS_AGO = {"today": 0, "yesterday": 1}
# An input may be 1 MiB. Indentation and UTF-16 make its file several times that.
_LARGEST_FILE = 16 * PAYLOAD_BYTES


def states(values: Iterable[str]) -> list[str]:
    return [_word(text, STATES, "--state") for text in split(values)]


def kinds(values: Iterable[str]) -> list[str]:
    return [kind(text) for text in split(values)]


def kind(text: str, hint: str = "--kind") -> str:
    return _word(text, KINDS, hint)


def order(text: str) -> str:
    return _word(text, LIST_ORDERS, "--order")


def split(values: Iterable[str]) -> list[str]:
    return [part for value in values for part in value.strip(", ").split(",")]


def _word(text: str, words: EnumWords, hint: str) -> str:
    try:
        return str(words.word(words.number(text, "it")))
    except InvalidField as error:
        raise typer.BadParameter(error.message, param_hint=hint) from None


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
    """Checks an amount as the server will, since `exec` sends its rate after making its job."""
    return _amount(text, _money.DOLLAR_PLACES)


def signed_money(text: str) -> str:
    return _amount(text, _money.DOLLAR_PLACES, signed=True)


def points(text: str) -> str:
    return _amount(text, _money.POINT_PLACES)


def _amount(text: str, places: int, *, signed: bool = False) -> str:
    amount = re.sub(r"^([+-]?)\$\s*", r"\1", text.strip().replace("\N{MINUS SIGN}", "-"))
    try:
        _money.parse(amount, places, "it", signed=signed)
    except CallError:
        raise typer.BadParameter(
            f"{text!r} is not an amount such as 1250.50: {'' if signed else 'not negative, '}with "
            f"no comma, at most nine digits before the point and {places} after it"
        ) from None
    return amount


def moment(text: str, zone: tzinfo | None = None) -> datetime:
    """Parses a time such as `2026-03-01 14:30+01:00`, `yesterday` or `2h`.

    One that names no zone is in `zone`, or else local.
    """
    try:
        found = _moment(text.strip().lower(), zone)
        return found.replace(tzinfo=found.tzinfo or zone).astimezone(UTC)
    except (ValueError, OverflowError, typer.BadParameter):
        raise typer.BadParameter(
            f"{text!r} is not a time such as 2026-03-01, '2026-03-01 14:30' or "
            "2026-03-01T14:30Z (the year first), nor an age such as 2h"
        ) from None


def _moment(text: str, zone: tzinfo | None) -> datetime:
    today = datetime.combine(datetime.now(zone), time())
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
        return parse_json(source)
    except RepeatedKey as error:
        problem = str(error)
    except UnicodeDecodeError:
        problem = "it is not Unicode text; save it as UTF-8"
    except RecursionError:
        problem = f"it is nested too deeply; {JSON_DEPTH} levels are allowed"
    except ValueError as error:
        problem = f"it is not JSON ({error})"
        if flag == "--input":
            problem += """; quote it as in '{"n": 1}', or name a file with --input-file"""
    raise typer.BadParameter(problem, param_hint=flag)
