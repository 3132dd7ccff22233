import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from runwatch._errors import Error


@contextmanager
def temporary_server() -> Iterator[str]:
    """Gives the address of a `runwatch serve` that leaves nothing behind.

    It takes the RUNWATCH_ variables out of this process, so that neither that server nor a
    client of it is led to the user's own database, port or token.
    """
    for name in [name for name in os.environ if name.startswith("RUNWATCH_")]:
        del os.environ[name]
    os.environ.update(no_grpc_proxy="127.0.0.1")
    # -P: a runwatch.py in the current folder is not us.
    command = [sys.executable, "-P", "-m", "runwatch", "serve", "--listen", "127.0.0.1:0"]
    with (
        tempfile.TemporaryDirectory(prefix="runwatch-demo-") as folder,
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            [*command, "--db", Path(folder, "demo.db")],
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        ) as server,
    ):
        try:
            assert server.stdout
            if not (ready := re.search(r"listening on ([\d.:]+)", server.stdout.readline())):
                log.seek(0)
                raise Error(f"the demo's server did not start: {log.read().strip()}")
            yield ready[1]
        finally:
            server.kill()
