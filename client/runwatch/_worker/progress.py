"""Each claim's latest progress, which is sent up to four times a second and with its ending."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from runwatch._transport.runtime import Notifier, Runtime
from runwatch._worker.report_sender import ReportSender, reports
from runwatch.shared.errors import CallError
from runwatch.v1.update_pb2 import Update

# Work that ends within this many seconds sends its progress along with its ending.
BRIEF_SECONDS = 0.1
_PAUSE = 0.25


class Progress:
    """Any thread may set it, and so may a signal handler."""

    def __init__(self, sender: ReportSender) -> None:
        self.sender = sender
        self.latest: Update | None = None
        self.sent: Update | None = None
        # The claim's session, which sends the progress, waits on this.
        self.changes: Notifier | None = None

    def set(self, update: Update) -> None:
        had_unsent, self.latest = self.latest is not self.sent, update
        if self.changes and not had_unsent:
            self.changes.notify()

    def unsent(self) -> list[Update]:
        return [latest] if (latest := self.latest) and latest is not self.sent else []


async def send_in_rounds(
    runtime: Runtime, changes: Notifier, each: Callable[[], Iterable[Progress]]
) -> None:
    """Sends what is new in `each`, until it is cancelled."""

    def unsent() -> list[tuple[Progress, Update]]:
        return [(progress, new) for progress in each() for new in progress.unsent()]

    await runtime.sleep(BRIEF_SECONDS)
    while True:
        await runtime.until(changes, unsent)
        if due := unsent():
            # What does not get through is tried again in the next round, with its newest value.
            caller = replace(due[0][0].sender.caller, retry_for=0)
            requests = [progress.sender.request(new) for progress, new in due]
            answers = await reports.submit_all(caller, requests)
            for (progress, new), answer in zip(due, answers, strict=True):
                if not (isinstance(answer, CallError) and caller.is_transient(answer)):
                    progress.sent = new
        await runtime.sleep(_PAUSE)
