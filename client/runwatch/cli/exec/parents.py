"""Which parent the job of `runwatch exec` gets, when another `exec` runs this one."""

import os
from typing import Any

from runwatch import CallError, Claim, Client, IdTaken, NotFound, Operation
from runwatch._api.current_job import ID_VARIABLE
from runwatch._transport.threads import drive
from runwatch._worker import acquisition
from runwatch._worker.claim_state import ClaimState
from runwatch.cli.views.output import remark

# Other work may have the outer job's id on another server or in another scope, but not this time.
_CREATED_VARIABLE = "RUNWATCH_CREATED_AT"
_PARENT_FIELD = "spec.parent_id"


def variables(job: Claim) -> dict[str, str]:
    """Returns the variables by which an `exec` within the job's command finds the job."""
    return {ID_VARIABLE: job.id, _CREATED_VARIABLE: _created(job.operation)}


def outer_job(rw: Client) -> str:
    """Returns the id of the job whose command runs this process, if `rw` can see that job."""
    id, created = os.environ.get(ID_VARIABLE), os.environ.get(_CREATED_VARIABLE)
    if not (id and created):
        return ""
    try:
        return id if _created(rw.get(id)) == created else ""
    except NotFound:
        return ""


def _created(operation: Operation) -> str:
    return operation.proto.created_at.ToJsonString()


def create_under(outer: str, rw: Client, name: str, work: dict[str, Any]) -> ClaimState | Operation:
    """Creates and claims a job. `work` has the keywords of `track`.

    Unless they name a parent, the job is a child of `outer`, if that takes one.
    """

    def create(parent: str) -> ClaimState | Operation:
        keywords: dict[str, Any] = work | {"parent": parent or None}
        request = rw.track(name, kind="job", **keywords)._request
        return drive(acquisition.create(rw._caller, request))

    if work["parent"]:
        return create(work["parent"])
    try:
        return create(outer)
    except IdTaken:
        # The parent is part of the spec, and the same line may have run under another `exec`.
        if (parent := rw.get(work["id"]).parent_id) == outer:
            raise
        created = create(parent)
        if outer:
            remark(f"{work['id']} exists already, so it does not become a child of {outer}")
        return created
    except CallError as refusal:
        if refusal.field != _PARENT_FIELD:
            raise
        _tell_why(refusal)
        return create("")


def rerun_under(outer: str, rw: Client, id: str, parent: str | None) -> Operation:
    """Resumes a job from its checkpoint, under the parent that a new one would get."""
    try:
        return rw.rerun(id, from_checkpoint=True, parent=parent or outer or None)
    except CallError as refusal:
        if parent or refusal.field != "parent_id":
            raise
        _tell_why(refusal)
        return rw.rerun(id, from_checkpoint=True)


def _tell_why(refusal: CallError) -> None:
    remark(f"this job gets no parent: {refusal.message.partition(': ')[2]}")
