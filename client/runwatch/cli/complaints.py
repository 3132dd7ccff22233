"""An error as one line, in the terms of the command line and not of the API."""

import re
from typing import Any

from runwatch._errors import BadToken, CallError, Unreachable

_FLAGS = {
    "budget_usd": "--budget",
    "cancel_grace": "--cancel-grace",
    "capacity_wait": "--capacity-wait",
    "group_id": "--group",
    "image_count": "--images",
    "input": "--input",
    "max_attempts": "--max-attempts",
    "max_runtime": "--max-runtime",
    "points_per_image": "--points-per-image",
    "retry_delay": "--retry-delay",
    "tags": "--tag",
    "timeout": "--deadline",
    "tls_ca": "--tls-ca",
    "tls_cert": "--tls-cert",
    "tls_key": "--tls-key",
}
_API_PATH = re.compile(r"^(?:(?:spec|filter|scope|policy|generation|run)\.)+")


def about_usage(error: Any) -> str:
    told = " ".join(error.format_message().split()).rstrip(".")
    return f"{told} (see `{error.ctx.command_path} --help`)" if error.ctx else told


def about_call(error: CallError) -> str:
    if isinstance(error, Unreachable):
        # gRPC's account ends with the part that a person can use.
        cause = error.metadata["cause"].rpartition(": ")[2].strip(" .")
        return (
            f"cannot reach a Runwatch server at {error.metadata['address']} ({cause}); start one "
            "with `runwatch serve`, or check --address (RUNWATCH_ADDRESS) and --tls"
        )
    if isinstance(error, BadToken):
        return (
            "the token is missing, unknown or revoked; pass one from `runwatch token create` "
            "with --token or RUNWATCH_TOKEN"
        )
    if not error.field or not error.message.startswith(error.field):
        return error.message
    field = _API_PATH.sub("", error.field)
    rest = error.message.removeprefix(error.field).replace("tls=True", "--tls")
    return _FLAGS.get(field, field) + rest
