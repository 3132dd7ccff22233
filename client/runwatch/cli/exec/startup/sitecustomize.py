"""Has a command's Python send each line as it is printed, as it does on a terminal.

`exec` puts this folder on PYTHONPATH, so this runs in any version of Python, without Runwatch.
"""

import os
import sys


def _run_hidden_module():
    # type: () -> None
    """This file hides the installation's or the user's own sitecustomize, which must still run."""
    folder, this = os.path.dirname(__file__), sys.modules.pop(__name__)
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    try:
        __import__(__name__)
    except ImportError as error:
        if getattr(error, "name", __name__) != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if hasattr(sys.stdout, "reconfigure"):
    sys.stdout.reconfigure(line_buffering=True)
_run_hidden_module()
