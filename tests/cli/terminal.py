"""A command on a pseudo-terminal of its own, where Ctrl-C is a key."""

import os
import pty
import re
import threading
from contextlib import suppress

from tests.support import processes
from tests.support.servers import eventually

_ERASE_LINE = "\x1b[2K"


def _plain(written):
    return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|\r", "", written)


class Terminal:
    """The command itself must make the terminal its own, with `os.login_tty`."""

    def __init__(self, command, variables):
        self._keyboard, device = pty.openpty()
        with open(device, "r+b", buffering=0) as screen:
            self._process = processes.start(
                command, stdin=screen, stdout=screen, stderr=screen, env=variables
            )
        self._written = b""
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __getattr__(self, name):
        return getattr(self._process, name)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.wait()
        os.close(self._keyboard)

    @property
    def raw(self):
        return self._written.decode(errors="replace")

    @property
    def text(self):
        return _plain(self.raw)

    @property
    def frame(self):
        """What was drawn since lines were last erased."""
        return _plain(self.raw.rpartition(_ERASE_LINE)[2])

    def expect(self, text):
        eventually(lambda: text in self.text, 60)

    def type(self, keys):
        os.write(self._keyboard, keys.encode())

    def finish(self):
        code = self.wait(60)
        self._reader.join(10)
        return code

    def _read(self):
        with suppress(OSError):
            while chunk := os.read(self._keyboard, 65536):
                self._written += chunk
