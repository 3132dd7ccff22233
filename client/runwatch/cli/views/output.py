"""Plain lines and JSON. What users wrote goes through `inert` before it reaches a screen."""

import json
import os
import re
import sys
from collections.abc import Iterable
from typing import Any

from google.protobuf.message import Message

from runwatch._models.fields import Model
from runwatch.shared.proto_json import to_dict

# These are control characters, line separators, text-direction overrides and undecodable bytes.
_ACTIVE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    """Returns text as one line, with whatever a terminal would obey spelt out."""
    return _ACTIVE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def say(line: str) -> None:
    print(inert(line), flush=True)


def remark(line: str) -> None:
    """Prints a line for people on standard error, apart from the command's output."""
    try:
        print(f"runwatch: {inert(line)}", file=sys.stderr, flush=True)
    except OSError:
        # A remark that no one reads must not end the work, nor fail the flush at Python's exit.
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), sys.stderr.fileno())


def say_json(message: Message) -> None:
    print(json.dumps(to_dict(message), indent=2), flush=True)


def say_json_lines(items: Iterable[Model[Any]]) -> None:
    for item in items:
        say_json_line(item.proto)


def say_json_line(message: Message) -> None:
    print(json.dumps(to_dict(message), separators=(",", ":")), flush=True)
