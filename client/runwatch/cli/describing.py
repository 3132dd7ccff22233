"""The flags that describe new work."""

from pathlib import Path
from typing import Annotated, Any

from runwatch.cli import inputs
from runwatch.cli.flags import duration, option, trimmed

_LIMITS = "Limits that the server enforces"


def work(
    id: Annotated[str | None, option("--id", "ID", "Default: a new one.", callback=trimmed)] = None,
    group: Annotated[
        str | None, option("--group", "GROUP", "The group that it joins.", callback=trimmed)
    ] = None,
    tag: Annotated[list[str] | None, option("--tag", "KEY=VALUE", "Repeat it for more.")] = None,
    input: Annotated[str | None, option("--input", "JSON", "Its arguments.")] = None,
    input_file: Annotated[
        Path | None, option("--input-file", "FILE", "The same from a file; - is stdin.")
    ] = None,
) -> dict[str, Any]:
    """The keywords that every `create_` method of the client takes."""
    return {
        "id": id or "",
        "group": group or "",
        "tags": inputs.tags(tag or ()),
        "input": inputs.json_input(input, input_file),
    }


def limits(
    budget: Annotated[
        str | None, option("--budget", "USD", "Fail it at this cost.", _LIMITS, parser=inputs.money)
    ] = None,
    max_runtime: Annotated[
        float | None, duration("--max-runtime", "The longest that an attempt runs.", _LIMITS)
    ] = None,
) -> dict[str, Any]:
    """The keywords of Policy that `exec` takes too."""
    return {"budget_usd": budget, "max_runtime": max_runtime}


def other_limits(
    max_attempts: Annotated[
        int, option("--max-attempts", "N", "Default: 1, no retries.", _LIMITS, min=1, max=100)
    ] = 1,
    retry_delay: Annotated[
        float | None, duration("--retry-delay", "Before the first retry.", _LIMITS)
    ] = None,
    capacity_wait: Annotated[
        float | None, duration("--capacity-wait", "The longest wait in the queue.", _LIMITS)
    ] = None,
    deadline: Annotated[
        float | None, duration("--deadline", "Time it out this long after now.", _LIMITS)
    ] = None,
    cancel_grace: Annotated[
        float | None, duration("--cancel-grace", "The time to stop after a cancel.", _LIMITS)
    ] = None,
) -> dict[str, Any]:
    """The other keywords of Policy."""
    return {
        "max_attempts": max_attempts,
        "retry_delay": retry_delay,
        "capacity_wait": capacity_wait,
        "timeout": deadline,
        "cancel_grace": cancel_grace,
    }
