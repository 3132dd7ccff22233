"""Lengths of time as people type them."""

import re

import typer

_SECONDS = {
    **dict.fromkeys(["ms"], 0.001),
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], 3600),
    **dict.fromkeys(["d", "day", "days"], 86_400),
    **dict.fromkeys(["w", "week", "weeks"], 604_800),
}
_NUMBER = r"(\d{1,12}(?:\.\d*)?|\.\d+)"
_PART = re.compile(rf"{_NUMBER}\s*([a-z]+)\s*", re.ASCII)


def seconds(text: str) -> float:
    """Parses a duration such as `90`, `90s`, `1h30m` or `7 days`."""
    cleaned = str(text).strip().lower()
    if re.fullmatch(_NUMBER, cleaned, re.ASCII):
        return float(cleaned)
    parts = _PART.findall(cleaned)
    if not parts or _PART.sub("", cleaned) or any(unit not in _SECONDS for _, unit in parts):
        raise typer.BadParameter(f"{text!r} is not a duration such as 90, 90s, 1h30m or 7d")
    return sum(float(number) * _SECONDS[unit] for number, unit in parts)
