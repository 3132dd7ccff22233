"""Plain lines and JSON. What users wrote goes through `inert` before it reaches a screen."""

import json
import re
import sys

from google.protobuf import json_format
from google.protobuf.message import Message

# Control characters, line separators, text-direction overrides and undecodable bytes.
_ACTIVE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    """One line, with whatever a terminal would obey spelt out."""
    return _ACTIVE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def say(line: str) -> None:
    print(inert(line), flush=True)


def remark(line: str) -> None:
    print(f"runwatch: {inert(line)}", file=sys.stderr, flush=True)


def say_json(message: Message) -> None:
    print(json.dumps(json_format.MessageToDict(message), indent=2), flush=True)


def say_json_line(message: Message) -> None:
    print(json.dumps(json_format.MessageToDict(message), separators=(",", ":")), flush=True)
