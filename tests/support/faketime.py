"""Steps the wall clock of other processes, with libfaketime. Their steady clocks are left alone."""

import os
from pathlib import Path

from tests.support.programs import require


class WallClock:
    def __init__(self, folder):
        """`folder` must be readable by the processes, which are started with `environment`."""
        prefix = Path(require("faketime")).resolve().parents[1]
        (library, *_) = sorted(prefix.glob("lib/*/faketime/libfaketimeMT.so.1"))
        self._file = Path(folder, "faketime")
        self.set(0)
        self.environment = {
            "LD_PRELOAD": str(library),
            "FAKETIME_TIMESTAMP_FILE": str(self._file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",
            "NO_FAKE_STAT": "1",
        }

    def set(self, seconds):
        """Puts the clock this far ahead of the true time."""
        new = self._file.with_suffix(".new")
        new.write_text(f"{seconds:+}\n")
        os.replace(new, self._file)
