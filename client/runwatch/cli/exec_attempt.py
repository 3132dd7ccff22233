"""One run of the command of `runwatch exec`, and the report of how it ended."""

import os
import signal
import threading
from collections.abc import Iterator, Set
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import NamedTuple

from runwatch._blocking.claim import Claim
from runwatch._current_job import ID_VARIABLE, SOCKET_VARIABLE
from runwatch._errors import CallError
from runwatch._transport.threads import drive
from runwatch._worker import updates
from runwatch.cli import errors, exit_codes
from runwatch.cli.capture import Capture
from runwatch.cli.process_group import ProcessGroup
from runwatch.cli.report_server import ReportServer
from runwatch.cli.stop_signals import StopSignals
from runwatch.cli.views import formatting
from runwatch.cli.views.output import remark

_NOTICE_AFTER = 2
_AFTER_LOST_OUTPUT = "Make room for its output and run it again, or read that with `runwatch logs`."
_STOPPING = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM}


@dataclass(frozen=True)
class Command:
    """What to run, and how."""

    arguments: list[str]
    kill_after: float
    capture: bool
    # These are exit codes, in which signal N is 128 + N.
    retry_on: Set[int]


class Ending(NamedTuple):
    exit_code: int
    # The job is queued again and reserved for this process.
    again: bool = False


def run(job: Claim, command: Command, stops: StopSignals) -> Ending:
    job._state.wait_out_outages()
    with stops.deferred() if command.retry_on else nullcontext():
        try:
            group, code, output_problem = _run_to_its_end(job, command)
        except OSError as error:
            return Ending(_report_cannot_run(job, command.arguments[0], error, stops))
        if output_problem:
            remark(output_problem)
        if group.ended_by_us:
            remark(f"stopped the command of {job.id}: {_why_stopped(job)}")
            if job.stop_reason == "cancelled":
                with _reporting(job, stops):
                    job.exit(code) if code else job.cancelled()
            # A command that was cut short has not done its work, however politely it left.
            return Ending(code or exit_codes.TERMINATED)
        stopped_by = (group.received | stops.received) & _STOPPING
        if output_problem and not code:
            # The command's last writes reached only us, so it could not know that they failed.
            with _reporting(job, stops):
                job.fail("output_lost", output_problem, next_action=_AFTER_LOST_OUTPUT)
            return Ending(exit_codes.CALL_FAILED)
        with _reporting(job, stops):
            if cause := _cause_for_retry(job, command, code, stopped_by):
                queued = _fail_attempt(job, cause, reserve=not stopped_by)
                return Ending(code, _goes_on(job, cause, queued, stopped_by | stops.received))
            job.cancelled() if group.interrupted and code else job.exit(code)
        return Ending(code)


def _run_to_its_end(job: Claim, command: Command) -> tuple[ProcessGroup, int, str]:
    """Returns once all that the command wrote and sent has been passed on, or says why not."""
    with ExitStack() as stack:
        # These two may have been inherited from another `exec`, and are about another job then.
        environment = {**os.environ, ID_VARIABLE: job.id, SOCKET_VARIABLE: ""}
        try:
            reports = ReportServer(job)
            stack.callback(reports.close)
            environment[SOCKET_VARIABLE] = reports.path
        except OSError as error:
            remark(f"the command runs without a socket to report through ({error}); check TMPDIR")
        if capture := Capture(job) if command.capture else None:
            stack.callback(capture.close)
        group = ProcessGroup(command.arguments, environment, capture, command.kill_after)

        def end_when_told() -> None:
            job.wait_until_stopped()
            group.end()

        threading.Thread(target=end_when_told, daemon=True).start()
        code = group.wait()
    return group, code, capture.problem if capture else ""


def _cause_for_retry(job: Claim, command: Command, code: int, stopped_by: Set[int]) -> str:
    """Says what the command did that fails only this attempt, if it did."""
    if not code or job.stop_reason or job.attempt >= job.operation.policy.max_attempts:
        return ""
    # A command that handles a signal may leave with any code.
    for candidate in (code, *(128 + number for number in stopped_by)):
        if candidate in command.retry_on:
            names = [known.name for known in signal.Signals if known == candidate - 128]
            return f"was stopped by {names[0]}" if names else f"exited with code {code}"
    return ""


def _fail_attempt(job: Claim, cause: str, *, reserve: bool) -> bool:
    """Returns whether the job is queued again, which a cancel or its budget may prevent."""
    failure = updates.fail("exit_code", f"The command {cause}.", retryable=True)
    return drive(job._state.send(failure, reserve=reserve)).state == "queued"


def _goes_on(job: Claim, cause: str, queued: bool, stopped_by: Set[int]) -> bool:
    if queued and stopped_by:
        remark(f"the command {cause}; {job.id} is left queued for another `exec --id`")
    elif queued:
        attempts = job.operation.policy.max_attempts
        remark(f"the command {cause}; attempt {job.attempt + 1} of {attempts} follows")
    return queued and not stopped_by


def _report_cannot_run(job: Claim, program: str, error: OSError, stops: StopSignals) -> int:
    problem = f"cannot run {program!r}: {error.strerror}"
    if " " in program:
        problem += "; for a shell's syntax, write -- sh -c '...'"
    remark(problem)
    with _reporting(job, stops):
        job.fail("cannot_run", problem, next_action="Check the command, and run it again.")
    missing = isinstance(error, FileNotFoundError)
    return exit_codes.NOT_FOUND if missing else exit_codes.CANNOT_EXECUTE


def _why_stopped(job: Claim) -> str:
    if refusal := job._state.refusal:
        return f"the server refused to renew its claim: {errors.about_call(refusal)}"
    operation = job.operation
    if reason := formatting.reason(operation.proto):
        return reason
    if operation.done:
        return f"it has ended as {operation.state}"
    return "its claim was lost, as happens when this process is cut off or suspended"


@contextmanager
def _reporting(job: Claim, stops: StopSignals) -> Iterator[None]:
    """Tells of trouble in recording the ending, which must not replace the command's exit code."""

    def tell_of_wait() -> None:
        stops.stop_deferring()
        remark(
            f"the command has ended; waiting for the server, to record that for {job.id}. "
            "Ctrl-C or SIGTERM gives up"
        )

    notice = threading.Timer(_NOTICE_AFTER, tell_of_wait)
    notice.start()
    try:
        yield
    except CallError as error:
        remark(f"the ending of {job.id} was not recorded: {errors.about_call(error)}")
    except KeyboardInterrupt:
        remark(f"the ending of {job.id} was not recorded: a signal came before the server's answer")
        raise
    finally:
        notice.cancel()
