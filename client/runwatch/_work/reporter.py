"""Reporting on work without a claim, and the methods that claims have too."""

from collections.abc import Callable, Coroutine, Sequence
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar

from runwatch._binding import awaited, blocking, described_as
from runwatch._snapshots.operation import Outcome
from runwatch._transport import batching
from runwatch._transport.caller import Caller, new_request_id
from runwatch._work import updates
from runwatch.v1.update_pb2 import Update
from runwatch.v1.worker_service_pb2 import ReportRequest

P = ParamSpec("P")


class Sender(Protocol):
    async def send(self, updates: Sequence[Update]) -> Outcome: ...


S = TypeVar("S", bound=Sender)


class Relay:
    """Sends reports about one operation."""

    def __init__(
        self, caller: Caller, id: str, *, attempt: int = 0, force: bool = False, token: str = ""
    ) -> None:
        self._caller = caller
        self._heading = ReportRequest(id=id, claim_token=token, attempt=attempt, force=force)
        if caller.workspace or caller.environment:
            self._heading.scope.CopyFrom(caller.scope())

    async def send(self, updates: Sequence[Update]) -> Outcome:
        request = ReportRequest(updates=updates)
        request.MergeFrom(self._heading)
        # Progress does no harm twice, and the server is spared remembering it.
        if len(updates) != 1 or not updates[0].HasField("progress"):
            request.request_id = new_request_id()
        return Outcome(await batching.report(self._caller, request))


def _sending(
    make: Callable[P, Update],
) -> Callable[Concatenate[Sender, P], Coroutine[Any, Any, Outcome]]:
    def send(sender: Sender, /, *args: P.args, **options: P.kwargs) -> Coroutine[Any, Any, Outcome]:
        return sender.send((make(*args, **options),))

    return described_as(make, send, returns=Outcome)


async def report(self: Sender, *updates: Update) -> Outcome:
    """Applies several of the contract's Update messages, all or none, as one event."""
    return await self.send(updates)


class Reports(Generic[S]):
    _core: S

    report = blocking(report)
    start = blocking(_sending(updates.start))
    artifact = blocking(_sending(updates.artifact))
    spend = blocking(_sending(updates.spend))
    save_checkpoint = blocking(_sending(updates.save_checkpoint))
    requeue = blocking(_sending(updates.requeue))
    succeed = blocking(_sending(updates.succeed))
    fail = blocking(_sending(updates.fail))
    cancelled = blocking(_sending(updates.cancelled))
    request_approval = blocking(_sending(updates.request_approval))
    launch = blocking(_sending(updates.launch))
    machine_up = blocking(_sending(updates.machine_up))
    machine_down = blocking(_sending(updates.machine_down))
    exit = blocking(_sending(updates.exit))
    image = blocking(_sending(updates.image))
    failed_image = blocking(_sending(updates.failed_image))
    renew_link = blocking(_sending(updates.renew_link))


class AsyncReports(Generic[S]):
    _core: S

    report = awaited(report)
    start = awaited(_sending(updates.start))
    artifact = awaited(_sending(updates.artifact))
    spend = awaited(_sending(updates.spend))
    save_checkpoint = awaited(_sending(updates.save_checkpoint))
    requeue = awaited(_sending(updates.requeue))
    succeed = awaited(_sending(updates.succeed))
    fail = awaited(_sending(updates.fail))
    cancelled = awaited(_sending(updates.cancelled))
    request_approval = awaited(_sending(updates.request_approval))
    launch = awaited(_sending(updates.launch))
    machine_up = awaited(_sending(updates.machine_up))
    machine_down = awaited(_sending(updates.machine_down))
    exit = awaited(_sending(updates.exit))
    image = awaited(_sending(updates.image))
    failed_image = awaited(_sending(updates.failed_image))
    renew_link = awaited(_sending(updates.renew_link))


class Reporter(Reports[Relay]):
    """Relays the status of one operation. It holds no claim and no state."""

    progress = blocking(_sending(updates.progress))

    def __init__(self, relay: Relay) -> None:
        self._core = relay


class AsyncReporter(AsyncReports[Relay]):
    """Reporter, for asyncio."""

    progress = awaited(_sending(updates.progress))

    def __init__(self, relay: Relay) -> None:
        self._core = relay
