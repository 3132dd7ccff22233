"""The options that describe new work."""

from pathlib import Path
from typing import Annotated, Any

from runwatch._frontend import parsers
from runwatch._frontend.options import OptionGroup, duration, identifier, option

_LIMITS = "Limits that the server enforces"


def spec_options(
    id: Annotated[str | None, identifier("ID", "Default: a new one.")] = None,
    group: Annotated[str | None, identifier("GROUP", "The group that it joins.")] = None,
    parent: Annotated[str | None, identifier("ID", "The work whose child it is.")] = None,
    tag: Annotated[list[str] | None, option("KEY=VALUE", "Repeat it for more.")] = None,
    input: Annotated[str | None, option("JSON", "Its arguments.")] = None,
    input_file: Annotated[Path | None, option("FILE", "The same from a file; - is stdin.")] = None,
) -> dict[str, Any]:
    """Returns the keywords that every `create_` method of the client takes."""
    return {
        "id": id or "",
        "group": group or "",
        "parent": parent,
        "tags": parsers.tags(tag or ()),
        "input": parsers.json_input(input, input_file),
    }


def admission_options(
    priority: Annotated[int, option("N", "-100 to 100; higher goes first.", min=-100, max=100)] = 0,
    lock: Annotated[
        list[str] | None, option("NAME", "No two with this name run at once. Repeatable.")
    ] = None,
    account: Annotated[str | None, identifier("ACCOUNT", "The customer whose it is.")] = None,
) -> dict[str, Any]:
    """Returns the keywords that say when work may start, and who pays for it."""
    return {
        "priority": priority,
        "locks": [name.strip() for name in lock or ()],
        "account": account,
    }


def limit_options(
    budget: Annotated[
        str | None, option("USD", "Fail it at this cost.", _LIMITS, parser=parsers.money)
    ] = None,
    max_runtime: Annotated[
        float | None, duration("The longest that an attempt runs.", _LIMITS)
    ] = None,
    stall_timeout: Annotated[
        float | None, duration("Fail an attempt that is silent for so long.", _LIMITS)
    ] = None,
) -> dict[str, Any]:
    """Returns the keywords of Policy that `exec` takes too."""
    return {"budget_usd": budget, "max_runtime": max_runtime, "stall_timeout": stall_timeout}


def queue_limit_options(
    max_attempts: Annotated[
        int, option("N", "Default: 1, no retries.", _LIMITS, min=1, max=100)
    ] = 1,
    retry_delay: Annotated[float | None, duration("Before the first retry.", _LIMITS)] = None,
    capacity_wait: Annotated[
        float | None, duration("The longest wait in the queue.", _LIMITS)
    ] = None,
    deadline: Annotated[float | None, duration("Time it out this long after now.", _LIMITS)] = None,
    cancel_grace: Annotated[
        float | None, duration("The time to stop after a cancel.", _LIMITS)
    ] = None,
) -> dict[str, Any]:
    """Returns the keywords of Policy that suit only work that is queued."""
    return {
        "max_attempts": max_attempts,
        "retry_delay": retry_delay,
        "capacity_wait": capacity_wait,
        "timeout": deadline,
        "cancel_grace": cancel_grace,
    }


Work = Annotated[dict[str, Any], OptionGroup(spec_options)]
Admission = Annotated[dict[str, Any], OptionGroup(admission_options)]
Limits = Annotated[dict[str, Any], OptionGroup(limit_options)]
QueueLimits = Annotated[dict[str, Any], OptionGroup(queue_limit_options)]
