"""A screen shows what a terminal would, wherever its text is cut."""

import random

import pytest

from runwatch_server.features.output.lines.colours import restyle
from runwatch_server.features.output.lines.screen import HEIGHT, Author, Screen
from tests.support import bars

_CODES = ("A", "2A", "F", "C", "3C", "D", "G", "4G", "K", "1K", "2K", "J", "31m", "m", "?25l")
_TOKENS = ("a", "bc", "é█ f", "\r", "\r", "\n", "\n", "\b", *(f"\x1b[{code}" for code in _CODES))


def lines_of(*texts):
    lines, mark = [], 1
    screen = Screen(Author("stdout", 1, 0), lines.append, whole=True)
    for text in texts:
        screen.feed(text, mark := mark + len(text))
    screen.close()
    return lines


def test_it_agrees_with_an_emulator():
    draw = random.Random(30)
    for _ in range(300):
        text = "".join(draw.choices(_TOKENS, k=25))
        cut, expected = draw.randrange(len(text)), bars.emulated(text, 80, 26)
        lines = lines_of(text[:cut], text[cut:])
        assert bars.trimmed(line.text for line in lines) == bars.trimmed(expected.display), text
        assert [line.place for line in lines] == [line.place for line in lines_of(text)]
        for y, line in enumerate(lines):
            styles = line.row.styles or [""] * len(line.text)
            for x in (x for x, cell in enumerate(line.text) if cell != " "):
                assert (styles[x] == "31") == (expected.buffer[y][x].fg == "red"), text


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (bars.GCC, [bars.GCC_SHOWN]),
        ("a \tb \r\n\r\n", ["a \tb ", ""]),
        ("abcde\r日本", ["日本e"]),
        ("a\nb\n\x1b[2A\x1b[2KA\r\x1b[2Bc", ["A", "b", "c"]),
        ("a\x1b7 1%\x1b8 2%", ["a 2%"]),
        ("kept\x1b[H\x1b[2J\x1b[3Jnext", ["kept", "next"]),
        ("\x1b]0;title\x07\x1b]8;;x\x1b\\a\x1b]8;;\x1b\\\x1bc\x1b(0\x1b[6n\0\x9b\x0eb\x1b", ["ab"]),
        ("\x1b]never ended\na", ["", "a"]),
        (f"\x1b[{'9' * 60}B\x1b[{'9' * 60}C\x1b[999Ca", [" " * 1000 + "a"]),
        ("a\n" * 99 + "\x1b[999Ab", ["a"] * (100 - HEIGHT) + ["b"] + ["a"] * (HEIGHT - 2)),
    ],
    ids=range(10),
)
def test_odd_and_harmful_codes_are_obeyed_or_dropped(text, shown):
    for texts in ([text], text):
        assert [line.text for line in lines_of(*texts)] == shown


def test_a_style_holds_only_what_is_understood():
    assert restyle("", "01;5;8;38;5;196;48:2::1:2:3") == "1;48;2;1;2;3;38;5;196"
    assert restyle("1;4;31", "22;4:0;58;5;1;38;2;999") == "31"
    assert restyle("1;31", "") == ""
