"""A refusal in an agent's terms: the cause, and what to do next."""

from collections.abc import Collection

from runwatch import _errors as errors
from runwatch._transport.failures import TRANSIENT

# The arguments that each of the contract's fields is made from.
_ARGUMENTS = {
    "id": ("run_id", "task_id", "taskId"),
    "page_token": ("cursor",),
    "scope.workspace": ("workspace",),
    "scope.environment": ("environment",),
}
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
    TRANSIENT: (
        "This does not mean that the work failed, so do not start it again. Repeat this call in "
        "a few seconds, and tell the user if it keeps failing."
    ),
}
_OTHERWISE = "This does not mean that the work failed. Call once more, and then tell the user."


def explain(error: errors.CallError, arguments: Collection[str]) -> str:
    cause = error.message
    for name in _ARGUMENTS.get(error.field, ()):
        if name in arguments and cause.startswith(error.field):
            cause = name + cause.removeprefix(error.field)
    advice = (text for kinds, text in _ADVICE.items() if isinstance(error, kinds))
    return f"{error.reason}: {cause}. {next(advice, _OTHERWISE)}"
