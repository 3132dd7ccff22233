"""The options that say which stretch of time a usage report covers."""

import re
from contextlib import suppress
from datetime import datetime, timedelta, tzinfo
from typing import Annotated, NamedTuple

import typer

from runwatch._frontend import parsers
from runwatch._frontend.options import option
from runwatch._values.zones import read_zone

_PANEL = "Period (default: this month)"
_MONTH_FORMS = ("%Y %m", "%m %Y", "%b %Y", "%B %Y", "%Y %b", "%Y %B")


class Period(NamedTuple):
    start: datetime | None
    end: datetime | None
    zone: tzinfo
    title: str


def period_options(
    month: Annotated[str | None, option("MONTH", "2026-11, this, last or all.", _PANEL)] = None,
    start: Annotated[
        str | None, option("TIME", "2026-03-01, '2026-03-01 14:30', or 7d.", _PANEL)
    ] = None,
    end: Annotated[str | None, option("TIME", "It is not included.", _PANEL)] = None,
    time_zone: Annotated[
        str, option("ZONE", "Such as Europe/Paris. Default: UTC.", _PANEL)
    ] = "UTC",
) -> Period:
    zone = read_zone(time_zone, "time_zone")
    if start is None and end is None:
        return _month("this" if month is None else month, zone)
    if month is not None:
        raise typer.BadParameter("give --month, or --start and --end, and not both")
    since, until = _bound(start, "--start", zone), _bound(end, "--end", zone)
    ends = (f"{word} {_written(at)}" for word, at in (("from", since), ("until", until)) if at)
    return Period(since, until, zone, f"{' '.join(ends).capitalize()} ({zone})")


def _bound(text: str | None, flag: str, zone: tzinfo) -> datetime | None:
    try:
        return None if text is None else parsers.moment(text, zone).astimezone(zone)
    except typer.BadParameter as error:
        raise typer.BadParameter(error.message, param_hint=flag) from None


def _written(at: datetime) -> str:
    return f"{at:%Y-%m-%d %H:%M}".removesuffix(" 00:00")


def _month(text: str, zone: tzinfo) -> Period:
    words = " ".join(re.split(r"[\s/.,-]+", text.strip().lower()))
    if words == "all":
        return Period(None, None, zone, f"All time ({zone})")
    this = datetime.now(zone).replace(day=1, hour=0, minute=0, second=0, microsecond=0, fold=0)
    first = {"this": this, "last": (this - timedelta(days=1)).replace(day=1)}.get(words)
    for form in _MONTH_FORMS:
        with suppress(ValueError):
            first = datetime.strptime(words, form).replace(tzinfo=zone)
    if first is None or not 1970 <= first.year < 9999:
        problem = f"{text!r} is not a month such as 2026-11 or 'Nov 2026', nor this, last or all"
        raise typer.BadParameter(problem, param_hint="--month")
    following = (first + timedelta(days=31)).replace(day=1)
    return Period(first, following, zone, f"{first:%B %Y} ({zone})")
