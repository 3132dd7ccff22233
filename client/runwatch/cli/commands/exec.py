"""`runwatch exec`: any command as a job."""

import logging
import signal
import sys
from collections.abc import Iterable
from typing import Annotated

import typer

from runwatch import CallError, Policy
from runwatch._frontend import parsers
from runwatch._frontend.connection import Server
from runwatch._frontend.installation import has_posix_signals
from runwatch._frontend.options import Commands, argument, duration, option, switch
from runwatch._secrets.commands import program_of
from runwatch.cli import errors, exit_codes
from runwatch.cli.exec import claims, parents
from runwatch.cli.exec.stop_signals import StopSignals, Terminated
from runwatch.cli.options import specs
from runwatch.cli.views.output import inert, remark

commands = Commands("Acting")

# A server that has answered once gets this long to record the start of an attempt.
_PATIENCE_TO_START = 600
# After a cancel, the server allows this long beyond --kill-after for the ending to be reported.
_TIME_TO_REPORT = 25
_DEFAULT_ATTEMPTS = 3
_RETRIES = "Retries"


@commands.command("exec", context_settings={"allow_interspersed_args": False})
def execute(
    work: specs.Work,
    admission: specs.Admission,
    limits: specs.Limits,
    server: Server,
    command: Annotated[list[str], argument("-- COMMAND...", "No shell reads it.")],
    name: Annotated[str | None, option("NAME", "Default: the program's.")] = None,
    capture: Annotated[
        bool, switch("--capture", "Keep its output too, for `runwatch logs`.")
    ] = False,
    no_parent: Annotated[
        bool, switch("--no-parent", "Be no child of the `exec` that runs this one.")
    ] = False,
    cost_per_hour: Annotated[
        str, option("USD", "What this machine costs.", parser=parsers.money)
    ] = "0",
    kill_after: Annotated[float, duration("From SIGTERM to SIGKILL. Default: 5s.")] = 5,
    retry_on: Annotated[
        list[str] | None, option("CAUSE", "Signals and exit codes, as in SIGTERM,75.", _RETRIES)
    ] = None,
    max_attempts: Annotated[
        int | None, option("N", "Default: 3 with --retry-on.", _RETRIES, min=1, max=100)
    ] = None,
    retry_delay: Annotated[float | None, duration("Before the first retry.", _RETRIES)] = None,
) -> None:
    """Run a command as a job, passing on its output and exit code.

    It waits for its turn if a lock or its group's limit blocks it. A cancel or a
    limit ends its whole process group, and a stall is retried while attempts
    are left. If the job cannot be recorded, or its group has reached its
    budget, the command is not started and the exit code is 125. Once that
    budget is raised, the same line with the same --id goes on from the last
    checkpoint. An exec inside an exec is its child.

    Examples:
      runwatch exec --name nightly --capture -- make all && ./deploy
      runwatch exec --cost-per-hour 2.40 --budget 20 -- python train.py --lr 0.1
      runwatch exec --id spot --max-attempts 5 --retry-on SIGTERM -- ./train
    """
    if no_parent and work["parent"]:
        raise typer.BadParameter("give --parent or --no-parent, and not both")
    if not has_posix_signals():
        remark("exec needs POSIX signals, which this system lacks; use WSL, or `track` in Python")
        raise typer.Exit(exit_codes.NOT_STARTED)
    # This module cannot be imported on Windows, where the other commands work.
    from runwatch.cli.exec import attempt

    to_run = attempt.Command(
        command, kill_after, capture, cost_per_hour, _exit_codes(retry_on or ())
    )
    logging.getLogger("runwatch").addHandler(_OutputWarnings())
    described = any(
        (name, work["group"], work["parent"], work["tags"], *admission.values())
    ) or any(
        value is not None for value in (work["input"], max_attempts, retry_delay, *limits.values())
    )
    work["policy"] = Policy(
        **limits,
        max_attempts=max_attempts or (_DEFAULT_ATTEMPTS if retry_on else None),
        retry_delay=retry_delay,
        cancel_grace=kill_after + _TIME_TO_REPORT,
    )
    name = name or inert(program_of(command))[:256]
    stops = StopSignals()
    try:
        with server.connect() as rw:
            # A wrong address should fail at once, before the long patience below applies.
            list(rw.list(limit=1))
            patient = rw.with_options(retry_for=_PATIENCE_TO_START)
            outer = "" if no_parent or work["parent"] else parents.outer_job(patient)
            job = claims.acquire(
                patient,
                name,
                work | admission,
                described=described,
                retrying=bool(retry_on),
                outer=outer,
            )
            if retry_on and not max_attempts and job.operation.policy.max_attempts == 1:
                remark(f"{job.id} was created with one attempt, so --retry-on cannot apply to it")
            attempt.start(job, to_run)
            # The id is kept out of pipes and logs, since cron mails whatever a command prints.
            if sys.stderr.isatty() and not work["id"]:
                remark(f"this is the job {job.id}")
            raise typer.Exit(attempt.run_with_retries(patient, job, to_run, stops))
    except CallError as error:
        remark(f"{errors.about_call(error)}. The command was not started")
        raise typer.Exit(exit_codes.NOT_STARTED) from None
    except Terminated as stop:
        raise typer.Exit(stop.exit_code) from None


def _exit_codes(causes: Iterable[str]) -> set[int]:
    """Parses signals and exit codes. Signal N becomes 128 + N, as a shell reports it."""
    codes = set()
    for typed in map(str.strip, parsers.split(causes)):
        signal_name = f"SIG{typed.upper().removeprefix('SIG')}"
        if signal_name in signal.Signals.__members__:
            codes.add(128 + signal.Signals[signal_name])
        elif typed.isdecimal() and len(typed) <= 3 and 0 < int(typed) <= 255:
            codes.add(int(typed))
        else:
            problem = f"{typed!r} is not a signal such as SIGTERM, nor an exit code from 1 to 255"
            raise typer.BadParameter(problem, param_hint="--retry-on")
    return codes


class _OutputWarnings(logging.Handler):
    """Passes on the library's warnings about output and kept reports. It words others itself."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.name in ("runwatch.output", "runwatch.backlog"):
            remark(record.getMessage())
