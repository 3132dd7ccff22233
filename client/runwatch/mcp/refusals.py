"""Words a refusal for an agent: the cause, and what to do next."""

import re
from collections.abc import Collection

from runwatch._transport.retry import TRANSIENT
from runwatch.mcp.pages import clip
from runwatch.shared import errors

# An agent states no price, so it can make a quote smaller only by the count.
_TASK_ARGUMENTS = {"name": "model", "points_per_image": "image_count"}
# This maps the contract's fields to the tools' arguments that they are made from.
_ARGUMENTS = {
    "id": ("run_id", "task_id", "taskId"),
    "page_token": ("cursor",),
    "after_position": ("cursor",),
    "states": ("status",),
    "kinds": ("kind",),
    "names": ("name",),
    "streams": ("stream",),
    "group_by": ("by",),
    "order_by": ("by",),
    "max_runtime": ("max_runtime_minutes",),
    "stall_timeout": ("stall_timeout_minutes",),
    "capacity_wait": ("capacity_wait_minutes",),
    **{field: (argument,) for field, argument in _TASK_ARGUMENTS.items()},
}
# The messages in which the contract nests a field, where the tools' arguments are flat.
_NESTED_FIELD = re.compile(
    r"(?:specs(?P<task>\[\d+\])\.)?(?:(?:scope|filter|policy|generation|output_contract|lineage)\.)*"
    r"(?P<name>\w+)(?P<rest>.*)"
)
_LONGEST_CAUSE = 2000
_ADVICE: dict[tuple[type[errors.CallError], ...], str] = {
    (errors.NotFound,): (
        "It was not found, so check the id, the tool and the workspace. Do not start the work "
        "again without asking the user."
    ),
    (errors.InvalidField, errors.LimitExceeded): "Correct the arguments and call again.",
    (errors.BadToken,): (
        "Calling again will not help. Ask the user to give this MCP connection a valid token: "
        "RUNWATCH_TOKEN over stdio, or the header `Authorization: Bearer TOKEN` over HTTP."
    ),
    (errors.NotAllowed,): "Calling again will not help. Ask the user for a token that allows this.",
    (errors.RequestIdReused,): (
        "Nothing new was started. If that is the work you meant, follow it by its id. Use a new "
        "key only for further work that the user wants to pay for."
    ),
    (errors.InsufficientCredits,): (
        "Nothing was started or charged. Order less, or ask the user to add points."
    ),
    (errors.WrongState, errors.AlreadyDone): (
        "Nothing was changed, and calling again will not help. Tell the user."
    ),
    (errors.LogReplaced,): (
        "The database was restored, so some of what you have read may be gone. Call again without "
        "the cursor."
    ),
    (errors.RevisionAhead, errors.RevisionCompacted): "Call again without the cursor.",
    TRANSIENT: (
        "This does not mean that the work failed, so do not start it again. Repeat this call in "
        "a few seconds, and tell the user if it keeps failing."
    ),
}
_OTHERWISE = "This does not mean that the work failed. Call once more, and then tell the user."
_MAY_HAVE_STARTED = (
    "The work may have started. Repeat this call in a few seconds with the same idempotency_key, "
    "which cannot pay twice, and tell the user if it keeps failing."
)


class AdvisedRefusal(errors.InvalidField):
    """A refusal whose own advice replaces that of its reason."""

    def __init__(self, cause: str, advice: str) -> None:
        super().__init__(cause)
        self.advice = advice


def explain(error: errors.CallError, arguments: Collection[str]) -> str:
    cause = error.message
    if error.field and cause.startswith(error.field):
        cause = _argument(error.field, arguments) + cause.removeprefix(error.field)
    advice = next((text for kinds, text in _ADVICE.items() if isinstance(error, kinds)), _OTHERWISE)
    if "idempotency_key" in arguments and advice in (_ADVICE[TRANSIENT], _OTHERWISE):
        advice = _MAY_HAVE_STARTED
    if isinstance(error, AdvisedRefusal):
        advice = error.advice
    return f"{error.reason}: {clip(cause, _LONGEST_CAUSE)}. {advice}"


def _argument(field: str, arguments: Collection[str]) -> str:
    """Returns the argument that a request's field was made from, or else the field itself."""
    if not (parts := _NESTED_FIELD.fullmatch(field)):
        return field
    name = parts["name"]
    if name in arguments:
        return name + parts["rest"]
    if parts["task"] and "tasks" in arguments:
        return f"tasks{parts['task']}.{_TASK_ARGUMENTS.get(name, name)}{parts['rest']}"
    return next((other for other in _ARGUMENTS.get(name, ()) if other in arguments), field)
