"""`runwatch`, with places where a test can see it pass and can hold it still.

At each gate it prints "gate NAME", and waits while the folder $GATES holds a file of that name.
"""

import os
import time
from pathlib import Path

from runwatch.cli import main
from runwatch_server import lifecycle
from runwatch_server.kernel.records import queries
from runwatch_server.kernel.records.leases import Leases


def gate(name):
    os.write(1, f"gate {name}\n".encode())
    while Path(os.environ["GATES"], name).exists():
        time.sleep(0.01)


def gating(name, real, applies=lambda *_: True):
    def gated(*arguments):
        if applies(*arguments):
            gate(name)
        return real(*arguments)

    return gated


if __name__ == "__main__":
    queries.read_group = gating("count", queries.read_group)
    Leases.renew = gating("worker", Leases.renew)
    lifecycle.apply = gating(
        "worker", lifecycle.apply, lambda _, command, now: isinstance(command, lifecycle.Report)
    )
    main()
