"""The secrets that can be told by their shape, whoever they belong to."""

import re
from collections.abc import Iterator

# No pattern needs more than this many bytes before its secret.
LONGEST_PREFIX = 140


def may_hold(text: bytes, part: bytes) -> bool:
    """Rules out most texts, since looking for one byte is far faster than looking for several."""
    return all(byte in text for byte in part[:16])


class Shape:
    """A secret that follows a `prefix`, which is not secret and begins with `marker`.

    Text that matches `start` and then ends may yet become a secret. Every repeat in a pattern is
    bounded, so a search takes linear time, and what is held back is small.
    """

    def __init__(self, marker: bytes, *, prefix: bytes = b"", start: bytes, secret: bytes) -> None:
        self._marker = marker
        self.pattern = re.compile(rb"%b%b(?:(?P<start>%b)\Z|%b)" % (marker, prefix, start, secret))

    def matches(self, text: bytes) -> Iterator[re.Match[bytes]]:
        if may_hold(text, self._marker):
            yield from self.pattern.finditer(text)


_IN_PASSWORD = rb'[^\s/"]'

SHAPES = (
    # An access token.
    Shape(b"rw_", start=rb"[\w-]{1,42}+", secret=rb"(?P<secret>[\w-]{43})"),
    # A ticket.
    Shape(b"rwt_", start=rb"[\w-]{1,8192}+", secret=rb"(?P<secret>[\w-]{40,8192})"),
    # A webhook's secret.
    Shape(b"whsec_", start=rb"[\w+/=]{1,88}+", secret=rb"(?P<secret>[\w+/=]{24,88})"),
    # The random end of a claim token. The first half of that is too like a file's name to be held
    # back, and is of no use alone.
    Shape(
        b"/",
        prefix=rb"(?=[\w-]{12})",
        start=rb"[\w-]{12,22}+|[\w-]{22}\.\d{0,4}+(?:\.[0-9a-f]{0,15}+)?+",
        secret=rb"(?P<secret>[\w-]{22}\.\d{1,4}\.[0-9a-f]{16})",
    ),
    # The password in a URL.
    Shape(
        b"://",
        prefix=rb'[^\s/":]{0,128}+:',
        start=_IN_PASSWORD + rb"{1,4096}+",
        secret=rb"(?P<secret>%b{1,4096})@" % _IN_PASSWORD,
    ),
)
