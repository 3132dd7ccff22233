"""Words an error as one line, in the terms of the command line and not of the API."""

import re
from typing import Any

from runwatch import BadToken, CallError, Unreachable

_FLAGS = {
    "account": "--account",
    "budget_usd": "--budget",
    "cancel_grace": "--cancel-grace",
    "capacity_wait": "--capacity-wait",
    "end": "--end",
    "group_by": "--by",
    "group_id": "--group",
    "image_count": "--images",
    "input": "--input",
    "locks": "--lock",
    "max_attempts": "--max-attempts",
    "max_parallel": "--max-parallel",
    "max_runtime": "--max-runtime",
    "names": "--name",
    "order_by": "--by",
    "parent_id": "--parent",
    "points_per_image": "--points-per-image",
    "request_id": "--request-id",
    "retry_delay": "--retry-delay",
    "root_id": "--root",
    "roots_only": "--roots-only",
    "stall_timeout": "--stall-timeout",
    "state": "--state",
    "tags": "--tag",
    "timeout": "--deadline",
    "time_zone": "--time-zone",
    "token_file": "--token-file",
    "types": "--type",
    "tls_ca": "--tls-ca",
    "tls_cert": "--tls-cert",
    "tls_key": "--tls-key",
}
# Some commands take these as arguments, and have no such flag.
_ARGUMENTS = {
    "account": "ACCOUNT",
    "accounts": "ACCOUNT",
    "group_id": "GROUP",
    "names": "NAME",
}
# gRPC tells these apart only in its text. Any other cause is shown as it stands.
_CAUSES = {
    "connection refused": "nothing listens there; run `runwatch serve`, or set --address",
    "errors resolving|dns resolution": "that is no known HOST:PORT; check --address",
    "wrong_version_number": "it does not speak TLS; leave out the --tls flags",
    "certificate_verify_failed": "its certificate is not trusted; name its CA with --tls-ca",
    "socket closed|reset by peer": "it hung up; it may need --tls, --tls-ca or --tls-cert",
    "deadline exceeded|does not answer": "it does not answer; check --address and the network",
}
_API_PATH = re.compile(r"^(?:(?:spec|filter|scope|policy|limits|generation|run)\.)+")


def about_usage(error: Any) -> str:
    told = " ".join(error.format_message().split()).rstrip(".")
    if not (context := getattr(error, "ctx", None)):
        return told
    path, command = context.command_path, context.command
    # The parser takes any word that begins with a hyphen for an option.
    if re.match(r"-[\d.$]", getattr(error, "option_name", "")):
        told = "an amount must not be negative; before an id that begins with a hyphen, write --"
    # Typer does not export the classes of these errors, so only their text tells them apart.
    elif told.startswith("No such option"):
        told = re.sub("No such option:?", f"`{path}` does not take", told, count=1)
    elif told.startswith("Missing argument"):
        told += f"; write `{_form(path, command)}`"
    elif told.startswith("No such command") and context.parent:
        forms = (_form(f"{context.info_name} {name}", it) for name, it in command.commands.items())
        told = f"{told.partition('. Did you mean')[0]}; write one of {', '.join(forms)}"
    return f"{told} (see `{path} --help`)"


def _form(path: str, command: Any) -> str:
    """Returns a command with its arguments, as in `credits refund ID [POINTS]`."""
    for parameter in command.params:
        if parameter.param_type_name == "argument":
            word = parameter.metavar or parameter.name.upper()
            path += f" {word}" if parameter.required else f" [{word}]"
    return path


def about_call(error: CallError, command: Any = None) -> str:
    if isinstance(error, Unreachable):
        cause = error.metadata["cause"]
        advice = next(
            (advice for sign, advice in _CAUSES.items() if re.search(sign, cause, re.IGNORECASE)),
            f"{cause}; check --address, and whether it needs --tls or --tls-cert",
        )
        if proxy := error.metadata.get("proxy"):
            advice = f"{proxy} ({cause})"
        return f"cannot reach a Runwatch server at {error.metadata['address']}: {advice}"
    if isinstance(error, BadToken):
        cause = error.message.removesuffix(" as `authorization: Bearer X`")
        return f"{cause} (a token comes from --token, --token-file or RUNWATCH_TOKEN)"
    if not error.field or not error.message.startswith(error.field):
        return error.message
    field = _API_PATH.sub("", error.field)
    rest = error.message.removeprefix(error.field).replace("tls=True", "--tls")
    if field in ("root_id", "roots_only"):
        rest = rest.replace(" its root_id", " its root").replace(" parent_id", " --parent")
    name = re.sub(r"\[\d+]$", "", field)
    if command and name in _ARGUMENTS:
        flags = {flag for parameter in command.params for flag in parameter.opts}
        words = {(parameter.metavar or "").rstrip(".") for parameter in command.params}
        if _FLAGS.get(name) not in flags and _ARGUMENTS[name] in words:
            return _ARGUMENTS[name] + rest
    return _FLAGS.get(name, field) + rest
