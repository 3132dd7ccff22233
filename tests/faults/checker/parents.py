"""Which parent work gets, what it takes from that parent, and when a child is refused."""

from runwatch.v1.event_pb2 import CAUSE_CREATE
from tests.faults.checker import cancels, trees
from tests.faults.checker.answers import SCHEDULER_TAG, is_stopping, scope_of


def durable(evidence):
    for key, (created, *later) in evidence.stories.items():
        if problem := _wrong_parent(evidence, created) or _wrong_inheritance(evidence, created):
            yield key, problem
        if any(_place(change.operation) != _place(created.operation) for change in later):
            yield key, "its parent or its root has changed"
    yield from _refusals_have_a_cause(evidence)


def isolated(evidence):
    for key, (created, *_) in evidence.stories.items():
        if created.operation.parent_id and not evidence.ancestors[key]:
            yield key, f"its parent {created.operation.parent_id} is not in its scope"


def _place(operation):
    return operation.parent_id, operation.root_id


def _wrong_parent(evidence, created):
    operation, scope = created.operation, created.key[:2]
    parent = evidence.as_of((*scope, operation.parent_id), created.revision)
    if parent and parent.operation.done:
        return "its parent had already ended"
    if operation.root_id != (parent.operation.root_id or parent.key[2] if parent else ""):
        return "its `root_id` is not the top of its tree"
    if original := evidence.as_of((*scope, operation.rerun_of), created.revision):
        wanted = original.operation.parent_id
        if wanted and not operation.parent_id:
            took_none = _may_refuse(evidence, (*scope, wanted), created.revision, created.at)
            return not took_none and f"it is a rerun, and has lost its parent {wanted}"
    else:
        wanted = getattr(evidence.command(created, CAUSE_CREATE), "parent_id", operation.parent_id)
    return operation.parent_id != wanted and f"it has another parent than {wanted!r}"


def _wrong_inheritance(evidence, created):
    """durability.py compares a rerun with its original."""
    child, spec = created.operation, evidence.command(created, CAUSE_CREATE)
    if child.rerun_of or spec is None or not (above := evidence.ancestors[created.key]):
        return None
    parent = evidence.stories[above[0]][0].operation
    tags = {name: value for name, value in parent.tags.items() if name != SCHEDULER_TAG}
    if dict(child.tags) != tags | dict(spec.tags):
        return "its tags are not its own and its parent's"
    if child.account != (spec.account or parent.account):
        return "its account is neither its own nor, for want of one, its parent's"
    return child.group_id != spec.group_id and "it is in a group that it did not ask for"


def _refusals_have_a_cause(evidence):
    for call in evidence.calls["Create"] + evidence.calls["BatchCreate"]:
        if call.reason not in ("NOT_FOUND", "WRONG_STATE"):
            continue
        scope, last = scope_of(call.request), evidence.span(call, call.ended_at)[1]
        specs = [call.request.spec] if call.method == "Create" else call.request.specs
        # A repeat of a create whose work is gone is NOT_FOUND too, and repeats.py judges that.
        if (CAUSE_CREATE, specs[0].tags["stamp"]) in evidence.effects:
            continue
        named = {spec.parent_id for spec in specs} - {"", *(spec.id for spec in specs)}
        parents = sorted((*scope, id) for id in named)
        if call.reason == "NOT_FOUND":
            excuses = (
                not evidence.known(key, call.sent_at) or evidence.may_be_deleted(key, call.ended_at)
                for key in parents
            )
        else:
            excuses = (_may_refuse(evidence, key, last, call.ended_at) for key in parents)
        if parents and not any(excuses):
            yield parents[0], f"it was refused a child without cause: {call.reason}"


def _may_refuse(evidence, key, revision, at):
    """Whether it may have taken no more children by then."""
    return (parent := evidence.as_of(key, revision)) is not None and (
        is_stopping(parent.operation)
        or cancels.may_be_stopped(evidence, key, at)
        or trees.budget_due_at(evidence, key, revision) <= at + evidence.drift
    )
