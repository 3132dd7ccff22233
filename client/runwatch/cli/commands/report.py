"""`runwatch report`: what a shell script under `runwatch exec` can say about its job."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from runwatch import CurrentJob, current
from runwatch._frontend import parsers
from runwatch._frontend.options import Commands, argument, option
from runwatch._output.writer import LAST_STEP, is_name
from runwatch._secrets.masking import mask
from runwatch._worker import updates
from runwatch.cli import exit_codes
from runwatch.cli.views.output import remark

commands = Commands("Acting")
report = commands.subcommands("report", no_args_is_help=True)

_Usd = Annotated[str, argument("USD", "Dollars.", parser=parsers.money)]
_Key = Annotated[str, option("KEY", "What it was spent on.")]


@report.callback()
def about() -> None:
    """Report on the job of the `runwatch exec` that runs this script.

    Examples:
      runwatch report progress 3 10 'epoch 3'
      runwatch report metrics --step 3 loss=0.31
      runwatch report checkpoint '{"epoch": 3}'
    """


def _job() -> CurrentJob:
    if not (job := current()):
        remark("report works only within the command of `runwatch exec`; RUNWATCH_SOCKET is unset")
        raise typer.Exit(exit_codes.USAGE)
    return job


# A message that begins with a hyphen looks like an option.
@report.command(context_settings={"allow_interspersed_args": False})
def progress(
    done: Annotated[float, argument("DONE", "How much is done.")],
    total: Annotated[float, argument("TOTAL", "0 means unknown.")] = 0,
    message: Annotated[str, argument("MESSAGE", "What is going on.")] = "",
) -> None:
    """Say how far the work has come.

    Example: runwatch report progress 3 10 'epoch 3'
    """
    told = updates.progress(done, total, message).progress
    # Unlike the public method, this raises if `exec` has gone, so that the exit code tells.
    _job()._call("progress", told.current, told.total, mask(told.message))


@report.command()
def metrics(
    values: Annotated[list[str], argument("NAME=VALUE...", "Numbers.")],
    step: Annotated[
        int | None, option("N", "Default: one more than the last.", min=-LAST_STEP, max=LAST_STEP)
    ] = None,
) -> None:
    """Add a point to each named series.

    Example: runwatch report metrics --step 3 loss=0.31 accuracy=0.9
    """
    _job()._call("metrics", dict(map(_metric, values)), step)


def _metric(typed: str) -> tuple[str, float]:
    name, _, value = (part.strip() for part in typed.rpartition("="))
    if is_name(name):
        with suppress(ValueError):
            return name, float(value)
    raise typer.BadParameter(f"{typed!r} is not a name and a number, such as loss=0.31")


@report.command("add-spend")
def add_spend(usd: _Usd, key: _Key = "") -> None:
    """Add to what the job has spent.

    Example: runwatch report add-spend 0.02 --key tokens
    """
    _job().add_spend(usd, key=key)


@report.command()
def spend(usd: _Usd, key: _Key = "") -> None:
    """Give the total that this attempt has spent so far.

    Example: runwatch report spend 1.40 --key storage
    """
    _job().spend(usd, key=key)


# A negative number looks like an unknown option.
@report.command(context_settings={"ignore_unknown_options": True})
def checkpoint(
    value: Annotated[str | None, argument("JSON", "What to save; - is stdin.")] = None,
) -> None:
    """Save a checkpoint, or with no value print the last one, which is null at first.

    Examples:
      runwatch report checkpoint '{"epoch": 3}'
      epoch=$(runwatch report checkpoint | jq '.epoch // 0')
    """
    job = _job()
    if value is None:
        print(json.dumps(job.checkpoint), flush=True)
        return
    try:
        text, file = (None, Path("-")) if value == "-" else (value, None)
        saved = parsers.json_input(text, file)
    except typer.BadParameter as error:
        problem = error.message.replace("name a file with --input-file", "pass - and pipe it in")
        raise typer.BadParameter(problem, param_hint="JSON") from None
    job.save_checkpoint(saved)
