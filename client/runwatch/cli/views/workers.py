"""Workers, as a table."""

from collections.abc import Iterable

from rich.text import Text

from runwatch._frontend import formatting, workers
from runwatch.cli.views import terminal
from runwatch.v1.worker_service_pb2 import Worker

_COLOURS = {"idle": "green", "working": "blue", "full": "yellow", "draining": "magenta"}


def show_workers(listed: Iterable[Worker], *, scopes: bool) -> None:
    headings = ["SCOPE" * scopes, "NAME", "STATE", "ACTIVE", "WAITING", "PLACES", "HEARD", "TAKES"]
    width = terminal.width()
    rows = (_row(worker, width, scopes) for worker in listed)
    if_empty = "no worker has been heard from in the last minute"
    terminal.show_table(headings, rows, if_empty, right=(3, 4, 5, 6))


def _row(worker: Worker, width: int, scopes: bool) -> list[Text]:
    state = workers.state(worker)
    return [
        terminal.text(f"{worker.scope.workspace}/{worker.scope.environment}" * scopes),
        terminal.clipped(worker.name or "-", width // 3),
        Text(state, _COLOURS[state]),
        Text(f"{worker.active:,}"),
        Text(f"{worker.waiting:,}"),
        Text(f"{worker.places:,}" if worker.places else "-"),
        Text(formatting.age(worker.last_heard_at)),
        terminal.text(workers.takes(worker)),
    ]
