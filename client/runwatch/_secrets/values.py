"""The secrets that this process knows: its tokens, and some of its environment variables."""

import functools
import json
import os
import re
from collections import deque
from urllib.parse import quote

from runwatch._secrets.shapes import SHAPES

_SECRET_NAME = re.compile(
    r"(TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|APIKEY)(?![A-Z])"
    r"|(?<![A-Z])KEYS?(?![A-Z])"
    r"|_(PASS|PWD|PAT|AUTH|WEBHOOK|WEBHOOK_URL)$"
)
_ABOUT_A_SECRET = re.compile(r"_(FILE|PATH|DIR|NAME|TYPE|HEADER|PREFIX|ENDPOINT|(?<!HOOK_)URL)$")
_SHORTEST = 6
# Masking one of these would garble ordinary text, and so give the value away.
_COMMON = {"changeme", "default", "disabled", "enabled", "example", "optional", "password"}
_COMMON |= {"postgres", "required", "secret", "testing", "undefined"}

_tokens: deque[str] = deque(maxlen=32)


def add_token(token: str) -> None:
    if _forms_of(token) and token not in _tokens.copy():
        _tokens.append(token)


def known() -> set[bytes]:
    """Reads the environment anew, since programs load their secrets into it after they start."""
    values = [os.environ.get(name, "") for name in os.environ if _is_secret_name(name)]
    return {form for value in (*values, *_tokens.copy()) for form in _forms_of(value)}


@functools.lru_cache(maxsize=16384)
def _is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name.upper())) and not _ABOUT_A_SECRET.search(name.upper())


@functools.lru_cache(maxsize=1024)
def _forms_of(value: str) -> frozenset[bytes]:
    """Returns the ways in which programs print a value, or none if it needs no search."""
    value = value.strip()
    if len(value) < _SHORTEST or value.lower() in _COMMON or _is_path(value):
        return frozenset()
    raw = os.fsencode(value)
    if any(shape.pattern.fullmatch(raw) and shape.pattern.match(raw + b"\n") for shape in SHAPES):
        return frozenset()
    forms = (
        raw.decode(errors="backslashreplace"),
        repr(value)[1:-1],
        json.dumps(value)[1:-1],
        quote(raw, safe=""),
    )
    return frozenset(form.encode() for form in forms)


def _is_path(value: str) -> bool:
    return os.sep in value and os.path.exists(os.path.expanduser(value))
