"""A command on a pseudo-terminal of its own, where Ctrl-C is a key."""

import os
import pty
import re
import subprocess
import sys
import threading
from contextlib import suppress

from tests.support.servers import eventually

# preexec_fn would run Python in a fork of a process that has gRPC's threads.
_LOG_IN = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
_ERASE_LINE = "\x1b[2K"


def _plain(written):
    return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|\r", "", written)


class Terminal(subprocess.Popen):
    def __init__(self, command, variables):
        self._keyboard, device = pty.openpty()
        super().__init__(
            [sys.executable, "-S", "-c", _LOG_IN, *command], stdin=device, env=variables
        )
        os.close(device)
        self._written = b""
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __exit__(self, *error):
        super().__exit__(*error)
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
