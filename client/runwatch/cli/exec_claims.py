"""How `runwatch exec` comes to hold its job: by creating it, or by taking it from the queue."""

import time
from typing import Any

from runwatch._blocking.claim import Claim
from runwatch._client import Client
from runwatch._errors import IdTaken, WrongState
from runwatch._models.operation import Operation
from runwatch._transport.threads import drive
from runwatch._worker import acquisition, turns
from runwatch._worker.completion import ExitPolicy
from runwatch.cli.views import formatting
from runwatch.cli.views.output import remark

_LEASE_SECONDS = 30


class BudgetReached(WrongState):
    """The job's group has reached its budget, so waiting for a turn would not end by itself."""


def create(rw: Client, name: str, work: dict[str, Any]) -> Claim:
    """Creates the job and holds it, waiting for its turn if a limit blocks it."""
    request = rw.track(name, kind="job", lease=_LEASE_SECONDS, **work)._request
    created = drive(acquisition.create(rw._caller, request))
    if not isinstance(created, Operation):
        return Claim(created, ExitPolicy(tracked=True))
    try:
        return wait_for_turn(rw, created)
    except BudgetReached:
        drive(turns.withdraw(rw._caller, created, "its group had reached its budget"))
        raise
    except KeyboardInterrupt:
        drive(turns.withdraw(rw._caller, created, "interrupted before its turn"))
        raise


def take_queued(rw: Client, id: str, *, described: bool, retrying: bool) -> Claim:
    """Claims the existing job `id`, unless options that describe a new job would be lost on it."""
    found = rw.get(id)
    problem = f"exists and is {found.state}; choose another --id"
    if (found.kind, found.state) == ("job", "queued"):
        due = found.proto.next_attempt_at
        if not described and not found.blocker and (job := rw.claim(ids=id, kinds="job")):
            return job
        if formatting.epoch(due) > time.time() and not (retrying and found.attempt > 1):
            when = f"{formatting.local_time(due)} ({formatting.age(due)})"
            problem = f"is queued, and is not due until {when}; run this again then"
        elif described:
            problem = (
                "is queued already; to run it, leave out --name, --group, --tag, --input, "
                "--budget, --max-attempts and the other flags that describe a new job, or else "
                "choose another --id"
            )
        else:
            return wait_for_turn(rw, found)
    raise IdTaken(f"the {found.kind} {id} {problem}")


def wait_for_turn(rw: Client, queued: Operation) -> Claim:
    lease = acquisition.new_lease("", _LEASE_SECONDS)
    return Claim(drive(turns.wait(rw._caller, queued, lease, _tell_or_give_up)), ExitPolicy())


def _tell_or_give_up(blocked: Operation) -> None:
    if blocked.queue_reason == "budget":
        raise BudgetReached(f"the group {turns.obstacle(blocked)}")
    remark(f"{blocked.id} waits for its turn: {turns.obstacle(blocked)}")
