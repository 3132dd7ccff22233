"""`runwatch`, with places where a test can see it pass and can hold it still.

At each gate it prints "gate NAME", and waits while the folder $GATES holds a file of that name.
"""

import os
import time
from pathlib import Path

from sqlalchemy import Engine, event

from runwatch.cli import main
from runwatch_server import lifecycle


def gate(name):
    os.write(1, f"gate {name}\n".encode())
    while Path(os.environ["GATES"], name).exists():
        time.sleep(0.01)


def after_query(connection, cursor, statement, *_):
    if statement.startswith("SELECT") and "net_points" in statement:
        gate("count")


def apply(record, command, now, real=lifecycle.apply):
    if isinstance(command, lifecycle.Report | lifecycle.Heartbeat):
        gate("worker")
    return real(record, command, now)


if __name__ == "__main__":
    event.listen(Engine, "after_cursor_execute", after_query)
    lifecycle.apply = apply
    main()
