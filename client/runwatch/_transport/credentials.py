"""The access token, which may come from a file that is rewritten while the client runs."""

import math
import os
import time
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path

from runwatch._secrets.values import add_token
from runwatch._transport.target import PathLike, setting
from runwatch._values.empty import refuse_blank
from runwatch._values.scalars import wrong_type
from runwatch.shared.errors import InvalidField, invalid

_LONGEST_FILE = 4096


class Credentials:
    """The token that calls carry. It is empty for a server that needs none."""

    def __init__(self, token: str = "", file: Path | None = None) -> None:
        self._file = file
        self.token = _read(file) if file else _checked(token, "token")
        # Calls and sessions may be shared among credentials whose keys are equal.
        self.key: Hashable = file or token
        self._refused_at = math.inf

    def replace_refused(self, refused: str) -> bool:
        """Reads the file again after a refusal. Returns whether there is another token to try."""
        if self._file and self.token == refused:
            self._refused_at = min(self._refused_at, time.monotonic())
            # A file that is being rewritten may be missing or empty for a moment.
            with suppress(InvalidField):
                self.token = _read(self._file)
        if self.token != refused:
            self._refused_at = math.inf
        return self.token != refused

    def may_be_replaced(self, patience: float) -> bool:
        """Whether the file may yet get a new token, within `patience` of the first refusal."""
        return bool(self._file and patience) and time.monotonic() < self._refused_at + patience


def read_credentials(token: str | None, file: PathLike | None) -> Credentials:
    """An argument wins over both variables, and RUNWATCH_TOKEN_FILE over RUNWATCH_TOKEN."""
    if not isinstance(file, str | os.PathLike | None):
        raise wrong_type("token_file", file, "a path")
    refuse_blank(file, "token_file")
    if token and file:
        raise invalid("token_file", "cannot be given together with a token; keep one of them")
    if token is None and file is None:
        file = setting(None, "token_file")
    if file:
        # A daemon changes its directory after it has made its clients.
        return Credentials(file=Path(os.path.expanduser(file)).absolute())
    # An empty token sends none, whatever the variables say.
    return Credentials(setting(token, "token", may_be_empty=True))


def _read(file: Path) -> str:
    try:
        with file.open(encoding="utf-8-sig") as opened:
            text = opened.read(_LONGEST_FILE + 1)
    except OSError as error:
        raise invalid(
            "token_file", f"names {file}, which is unreadable: {error.strerror}"
        ) from None
    except UnicodeError:
        raise invalid("token_file", f"names {file}, which is not text; save it as UTF-8") from None
    if len(text) > _LONGEST_FILE or len(text.split()) != 1:
        raise invalid("token_file", f"names {file}, which must hold one token and nothing else")
    return _checked(text.strip(), "token_file")


def _checked(token: str, field: str) -> str:
    if not (token.isascii() and token.isprintable()):
        raise invalid(field, "holds a character that no token has")
    add_token(token)
    return token
