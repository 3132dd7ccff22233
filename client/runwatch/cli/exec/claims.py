"""How `runwatch exec` comes to hold its job: by creating it, taking it or going on with it."""

import time
from contextlib import suppress
from typing import Any

from runwatch import AlreadyDone, CallError, Claim, Client, IdTaken, NotFound, Operation, WrongState
from runwatch._frontend import formatting
from runwatch._transport.threads import drive
from runwatch._worker import acquisition, admission, other_holder
from runwatch._worker.completion import ExitPolicy
from runwatch.cli.exec import parents
from runwatch.cli.views.output import remark

_LEASE_SECONDS = 30
_GROUP_BUDGET = "group_budget_reached"


class BudgetReached(WrongState):
    """The job's group has reached its budget, so waiting for admission would not end by itself."""

    def __init__(self, group: str) -> None:
        super().__init__(f"the group {group} has reached its budget")


def acquire(
    rw: Client, name: str, work: dict[str, Any], *, described: bool, retrying: bool, outer: str = ""
) -> Claim:
    """Holds the job that `work` stands for, after waiting for admission if need be.

    `described` says that options were given, which would be lost on a job with another spec.
    `outer` is the job of the `exec` that runs this one.
    """
    try:
        created = parents.create_under(outer, rw, name, work | {"lease": _LEASE_SECONDS})
    except (AlreadyDone, IdTaken) as refusal:
        if not work["id"]:
            raise
        found = rw.get(work["id"])
        described = described and isinstance(refusal, IdTaken)
        resumable = found.kind == "job" and not described
        if resumable and (rerun := _rerun_of(rw, found, outer, work["parent"])):
            return acquire(rw, name, work | {"id": rerun.id}, described=False, retrying=retrying)
        return _take_existing(rw, found, described=described, retrying=retrying)
    if not isinstance(created, Operation):
        return Claim(created, ExitPolicy(tracked=True))
    try:
        return wait_for_admission(rw, created)
    except BudgetReached:
        _fail_for_budget(rw, created)
        raise
    except KeyboardInterrupt:
        drive(admission.withdraw(rw._caller, created, "interrupted before its turn"))
        raise


def wait_for_admission(rw: Client, queued: Operation) -> Claim:
    lease = acquisition.new_lease("", _LEASE_SECONDS)
    return Claim(drive(admission.wait(rw._caller, queued, lease, _tell_or_give_up)), ExitPolicy())


def _rerun_of(rw: Client, original: Operation, outer: str, parent: str | None) -> Operation | None:
    """Returns the job's latest rerun, and makes one of a job that its group's budget stopped."""
    latest = original
    # A rerun that has been purged leaves the one before it as the latest.
    with suppress(NotFound):
        while latest.rerun_as:
            latest = rw.get(latest.rerun_as)
    if latest.failure and latest.failure.code == _GROUP_BUDGET:
        # The budget may have been that of an ancestor's group.
        if latest.group_id and rw.group(latest.group_id).budget_reached_at:
            raise BudgetReached(latest.group_id)
        latest = parents.rerun_under(outer, rw, latest.id, parent)
    if latest is original:
        return None
    remark(f"{original.id} {'was rerun' if latest.done else 'goes on'} as {latest.id}")
    return latest


def _take_existing(rw: Client, found: Operation, *, described: bool, retrying: bool) -> Claim:
    problem = f"exists and is {found.state}; choose another --id"
    if (found.kind, found.state) == ("job", "queued"):
        due = found.proto.next_attempt_at
        free = not described and not formatting.is_blocked(found.proto)
        if free and (job := rw.claim(ids=found.id, kinds="job", lease=_LEASE_SECONDS)):
            return job
        if formatting.epoch(due) > time.time() and not (retrying and found.attempt > 1):
            when = f"{formatting.local_time(due)} ({formatting.age(due)})"
            problem = f"is queued, and is not due until {when}; run this again then"
        elif described:
            problem = (
                "is queued already; to run it, leave out --name, --group, --tag, --input, "
                "--parent, --budget, --max-attempts and the other flags that describe a new job, "
                "or else choose another --id"
            )
        else:
            return wait_for_admission(rw, found)
    elif found.kind == "job" and not described:
        if other_holder.may_be_dead(found):
            return wait_for_admission(rw, found)
        if found.failure and found.failure.code == "worker_lost":
            raise other_holder.refusal(found)
        if found.state == "succeeded":
            problem = "has succeeded already; for new work, choose another --id"
    raise IdTaken(f"the {found.kind} {found.id} {problem}")


def _fail_for_budget(rw: Client, queued: Operation) -> None:
    """Ends a job that we created as the budget ends running ones, so that both resume alike."""
    if not queued.reserved_by or queued.attempt > 1:
        return
    # If this is refused or lost, the job is another's by now, or its reservation runs out.
    with suppress(CallError):
        rw.with_options(retry_for=0).reporter(queued.id, attempt=1).fail(
            _GROUP_BUDGET,
            "The cost of its group reached the group's budget before its turn came.",
            next_action="Raise the group's budget, and rerun it.",
        )


def _tell_or_give_up(blocked: Operation) -> None:
    if blocked.queue_reason == "budget":
        raise BudgetReached(blocked.proto.blocker.group_id or blocked.group_id)
    remark(f"{blocked.id} waits for its turn: {admission.obstacle(blocked)}")
