"""What this installation and this system can do."""

import os
import signal
from importlib.util import find_spec

from runwatch.shared.errors import SetupError


def has_server() -> bool:
    """Whether the whole distribution is installed, and not only `runwatch-client`."""
    return find_spec("runwatch_server") is not None


def require_server(needer: str) -> None:
    if not has_server():
        raise SetupError(
            f"{needer} needs the whole runwatch distribution, and runwatch-client has no server; "
            "run `pip uninstall runwatch-client`, then `pip install .` in the checkout"
        )


def has_posix_signals() -> bool:
    """Whether process groups and their signals exist, which they do not on Windows."""
    return hasattr(os, "killpg") and hasattr(signal, "SIGHUP")
