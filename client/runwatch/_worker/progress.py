"""A claim's latest progress, which is sent up to four times a second and with its ending."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from runwatch._errors import CallError
from runwatch._transport.runtime import Notifier, Runtime
from runwatch._worker.report_sender import ReportSender, reports
from runwatch.v1.update_pb2 import Update

_PAUSE = 0.25


class Progress:
    """Any thread may set it, and so may a signal handler."""

    def __init__(self, sender: ReportSender) -> None:
        self.sender = sender
        self.latest: Update | None = None
        self.sent: Update | None = None
        # The claim's heartbeat puts its own here, on which `keep_sending` waits.
        self.changes = Notifier()

    def set(self, update: Update) -> None:
        had_unsent, self.latest = self.latest is not self.sent, update
        if not had_unsent:
            self.changes.notify()

    def unsent(self) -> list[Update]:
        return [latest] if (latest := self.latest) and latest is not self.sent else []


async def keep_sending(
    runtime: Runtime, changes: Notifier, of_held_claims: Callable[[], Iterable[Progress]]
) -> None:
    """Sends the progress of claims that share a server and a token, until it is cancelled."""

    def unsent() -> list[tuple[Progress, Update]]:
        return [(one, update) for one in of_held_claims() for update in one.unsent()]

    while True:
        await runtime.until(changes, unsent)
        if due := unsent():
            # What does not get through is tried again in the next round, with its newest value.
            caller = replace(due[0][0].sender.caller, retry_for=0)
            answers = await reports.submit_all(
                caller, [one.sender.request(new) for one, new in due]
            )
            for (one, new), answer in zip(due, answers, strict=True):
                if not (isinstance(answer, CallError) and caller.is_transient(answer)):
                    one.sent = new
        await runtime.sleep(_PAUSE)
