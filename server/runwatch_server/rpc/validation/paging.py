"""Page sizes and page tokens."""

import base64
import contextlib

from google.protobuf.message import DecodeError, Message

from runwatch.shared.errors import invalid
from runwatch_server.common import bounds
from runwatch_server.common.digests import digest
from runwatch_server.common.record_pb2 import PageToken
from runwatch_server.rpc.validation import fields

_DEFAULT_SIZE = 100
_CHECKSUM_BYTES = 8
_LONGEST_TOKEN = 2048
# Anyone can make a checksum, and a database takes only 64-bit numbers.
_POSITIONS = range(1 << 62)


def page_size(asked: int) -> int:
    return fields.number(asked, "page_size", bounds.PAGE_SIZE) or _DEFAULT_SIZE


def write_token(token: PageToken, *query: Message | str) -> str:
    """Encodes a page token with a checksum of its query, which catches damage and mix-ups."""
    checked = digest(token, *query)[:_CHECKSUM_BYTES] + token.SerializeToString()
    return base64.b32encode(checked).decode().rstrip("=").lower()


def read_token(text: str, *query: Message | str) -> PageToken:
    token = PageToken()
    if not text:
        return token
    # Decoding is slow, and what is cut here fails the checksum.
    text = text.strip()[:_LONGEST_TOKEN].lower()
    with contextlib.suppress(ValueError, DecodeError):
        padded = text + "=" * (-len(text) % 8)
        token.ParseFromString(base64.b32decode(padded, casefold=True)[_CHECKSUM_BYTES:])
        in_range = token.position in _POSITIONS and token.revision in _POSITIONS
        if in_range and text == write_token(token, *query):
            return token
    raise invalid("page_token", "is damaged or belongs to another request; pass it on as it came")
