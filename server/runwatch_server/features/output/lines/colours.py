"""Colours and emphasis. A style is the parameters of the SGR code that sets it, as in "1;31"."""

from functools import lru_cache

# Each code that is kept, by what it sets. Blinking and concealing are left out.
_SETS = {
    **{code: str(code) for code in (1, 2, 3, 4, 7, 9)},
    **dict.fromkeys([*range(30, 38), *range(90, 98)], "text"),
    **dict.fromkeys([*range(40, 48), *range(100, 108)], "background"),
}
_CLEARS = {22: "1 2", 23: "3", 24: "4", 27: "7", 29: "9", 39: "text", 49: "background"}
# These are followed by 5 and one of 256 colours, or by 2 and red, green and blue.
_EXTENDED = {38: "text", 48: "background", 58: ""}


@lru_cache(4096)
def restyle(style: str, parameters: str) -> str:
    """Returns a style after an SGR code. It holds only numbers that were understood."""
    parts: dict[str, str] = {}
    items = iter(f"{style};{parameters}".split(";"))
    for item in items:
        code, *details = (int(number or 0) for number in item.split(":"))
        if code in _EXTENDED:
            form = details.pop(0) if details else _number(next(items, ""))
            count = 1 if form == 5 else 3
            values = details[-count:] or [_number(next(items, "")) for _ in range(count)]
            if _EXTENDED[code] and form in (2, 5) and len(values) == count and max(values) < 256:
                parts[_EXTENDED[code]] = ";".join(map(str, [code, form, *values]))
        elif code in _CLEARS or (code, details) == (4, [0]):
            for name in _CLEARS.get(code, "4").split():
                parts.pop(name, None)
        elif code in _SETS:
            parts[_SETS[code]] = str(code)
        elif not code:
            parts.clear()
    return ";".join(parts[name] for name in sorted(parts))


def _number(item: str) -> int:
    return int(item.partition(":")[0] or 0)
