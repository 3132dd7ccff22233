"""Runs the command of `runwatch exec` for each attempt, and reports how it ended."""

import math
import os
import signal
import socket
import threading
from collections.abc import Iterator, Set
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

from runwatch import CallError, Claim, Client
from runwatch._api.current_job import SOCKET_VARIABLE
from runwatch._frontend import formatting
from runwatch._secrets.commands import program_of
from runwatch._transport.threads import THREADS, drive
from runwatch._worker import updates
from runwatch._worker.backlog import Backlog
from runwatch.cli import errors, exit_codes
from runwatch.cli.exec import claims, parents, stop_deadlines
from runwatch.cli.exec.activity import ActivityReporter
from runwatch.cli.exec.capture import Capture, Listener
from runwatch.cli.exec.process_group import ProcessGroup
from runwatch.cli.exec.report_server import ReportServer
from runwatch.cli.exec.stop_deadlines import StopDeadlines
from runwatch.cli.exec.stop_signals import StopSignals
from runwatch.cli.views.output import remark

_NOTICE_AFTER = 2
_STARTUP_FOLDER = os.path.join(os.path.dirname(__file__), "startup")
_AFTER_LOST_OUTPUT = "Make room for its output and run it again, or read that with `runwatch logs`."
_STOPPING = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM}
_SIGNAL_OF_CODE = {128 + known: known for known in signal.Signals}
_KILLED = 128 + signal.SIGKILL


@dataclass(frozen=True)
class Command:
    """What to run, and how."""

    arguments: list[str]
    kill_after: float
    capture: bool
    cost_per_hour: str
    # These are exit codes, in which signal N is 128 + N.
    retry_on: Set[int]


class _Ending(NamedTuple):
    exit_code: int
    # The job is queued again and reserved for this process, which runs the next attempt.
    retry: bool = False


class _Run(NamedTuple):
    group: ProcessGroup
    code: int
    result: Any
    # This says why some of the command's output could not be passed on.
    output_problem: str


def start(job: Claim, command: Command) -> None:
    try:
        job.machine_up(socket.gethostname(), cost_per_hour=command.cost_per_hour)
        job.start()
    except BaseException as error:
        job.__exit__(None, error, None)
        raise


def run_with_retries(rw: Client, job: Claim, command: Command, stops: StopSignals) -> int:
    """Runs an attempt that has been started, and any that follow it. Returns the exit code."""
    while True:
        # A child may hear of a stop from the server, and be reporting it when the SIGTERM of the
        # outer `exec` comes.
        with stops.deferred() if command.retry_on or job.operation.parent_id else nullcontext():
            retry = False
            try:
                code, retry = _run_once(job, command, stops)
            finally:
                drive(job._state.release(reserve=retry))
        if not retry:
            return code
        try:
            stops.raise_if_received()
            job = claims.wait_for_admission(rw, rw.get(job.id))
            start(job, command)
        except CallError as error:
            remark(f"{errors.about_call(error)}. The command was not run again")
            return exit_codes.NOT_STARTED if isinstance(error, claims.BudgetReached) else code
        except KeyboardInterrupt:
            remark(f"{job.id} is left queued for another `exec --id`")
            raise


def _run_once(job: Claim, command: Command, stops: StopSignals) -> _Ending:
    """Runs the command and reports its ending. The caller releases the claim after that."""
    backlog = Backlog(job._state.caller)
    job._state.sender.caller = backlog.caller
    try:
        ran = _run_to_its_end(job, command, backlog)
    except OSError as error:
        return _Ending(_report_cannot_run(job, command.arguments[0], error, stops))
    with _reporting(job, stops):
        drive(backlog.drain(THREADS))
    if ran.output_problem:
        remark(ran.output_problem)
    if ran.group.killed_after is not None:
        remark(_about_our_kill(ran.group.killed_after, command))
    if ran.group.ended_by_us and job.stop_reason:
        remark(f"stopped the command of {job.id}: {_why_stopped(job)}")
        if job.stop_reason == "cancelled":
            with _reporting(job, stops):
                job.exit(ran.code, ran.result) if ran.code else job.cancelled()
        # A command that was cut short has not done its work, however politely it left.
        ending = _Ending(ran.code or exit_codes.TERMINATED)
    else:
        ending = _report_ending(job, command, ran, stops)
    if job._state.stall and not job.operation.done:
        stopped_by = (ran.group.received | stops.received) & _STOPPING
        retry = _goes_on(job, "stalled", True, stopped_by)
        return _Ending(ending.exit_code or exit_codes.TERMINATED, retry)
    return ending


def _run_to_its_end(job: Claim, command: Command, backlog: Backlog) -> _Run:
    """Returns once all that the command wrote and sent has been passed on, or says why not."""
    deadlines = StopDeadlines(job._state.as_claimed, job._state.lease, command.kill_after)
    reports = None
    with ExitStack() as stack:
        # These may have been inherited from another `exec`, and are about another job then.
        environment = {**os.environ, **parents.variables(job), SOCKET_VARIABLE: ""}
        try:
            reports = ReportServer(job, backlog)
            stack.callback(reports.close)
            environment[SOCKET_VARIABLE] = reports.path
        except OSError as error:
            remark(f"the command runs without a socket to report through ({error}); check TMPDIR")
        capture = _capture(job, command, stack)
        # Python holds back what it prints into a pipe, and loses that when a signal ends it.
        # PYTHONUNBUFFERED is no cure, since it lets a signal cut a large write short.
        if capture and (command.capture or capture.is_merged) and not os.isatty(1):
            folders = filter(None, [_STARTUP_FOLDER, environment.get("PYTHONPATH")])
            environment["PYTHONPATH"] = os.pathsep.join(folders)
        group = ProcessGroup(
            command.arguments,
            environment,
            capture,
            deadlines,
            one_sigterm=bool(job.operation.parent_id),
        )
        if reports:
            reports.time_left = lambda: min(group.time_left(), stop_deadlines.under_outer_exec())
        threading.Thread(target=_end_when_told, args=[job, group, deadlines], daemon=True).start()
        threading.Thread(target=_end_with_outer_exec, args=[group], daemon=True).start()
        code = group.wait()
    return _Run(group, code, reports and reports.result, capture.problem if capture else "")


def _capture(job: Claim, command: Command, stack: ExitStack) -> Capture | None:
    """Stands between the command and our own output, unless nothing needs to see that."""
    listeners: list[Listener] = []
    if command.capture:
        listeners.append(lambda data, stream: job.write(data, stream=stream))
    if stall_timeout := job.operation.policy.stall_timeout:
        activity = ActivityReporter(job, stall_timeout.total_seconds())
        stack.callback(activity.close)
        listeners.append(lambda _data, _stream: activity.note())
    if not listeners:
        return None
    capture = Capture(listeners)
    stack.callback(capture.close)
    return capture


def _end_when_told(job: Claim, group: ProcessGroup, deadlines: StopDeadlines) -> None:
    job.wait_until_stopped()
    group.end(deadlines.after_stop(job._state.latest))


def _end_with_outer_exec(group: ProcessGroup) -> None:
    while group.wait_for_sigterm():
        if (left := stop_deadlines.under_outer_exec()) < math.inf:
            group.end(left, signalled=True)


def _report_ending(job: Claim, command: Command, ran: _Run, stops: StopSignals) -> _Ending:
    group, code = ran.group, ran.code
    stopped_by = (group.received | stops.received) & _STOPPING
    listed = _listed_cause(command, code, stopped_by)
    if listed or group.ended_by_us:
        code = code or listed or exit_codes.TERMINATED
    elif ran.output_problem and not code:
        # The command's last writes reached only us, so it could not know that they failed.
        with _reporting(job, stops):
            job.fail("output_lost", ran.output_problem, next_action=_AFTER_LOST_OUTPUT)
        return _Ending(exit_codes.CALL_FAILED)
    may_retry = not job.stop_reason and job.attempt < job.operation.policy.max_attempts
    with _reporting(job, stops):
        # An exit code of 0 would end the job in success, also on its last attempt.
        if listed and (may_retry or not ran.code):
            cause = _cause(listed)
            queued = _fail_attempt(job, cause, reserve=not stopped_by)
            return _Ending(code, _goes_on(job, cause, queued, stopped_by | stops.received))
        if group.ended_by_us:
            remark(f"stopped the command of {job.id}: the `exec` that runs this one is stopping")
        elif _died_unasked(group, code):
            remark(f"the command {_cause(code)}")
        if group.ended_by_us or (group.interrupted and code):
            job.cancelled()
        else:
            job.exit(code, ran.result)
    return _Ending(code)


def _listed_cause(command: Command, code: int, stopped_by: Set[int]) -> int:
    """Returns the entry of --retry-on that applies to an ending, or else 0."""
    # A command that handles a signal may leave with any code, and 0 is a usual one.
    candidates = (code, *(128 + number for number in stopped_by))
    return next((one for one in candidates if one in command.retry_on), 0)


def _cause(code: int) -> str:
    if code == _KILLED:
        return "was killed by SIGKILL, usually because it ran out of memory"
    if known := _SIGNAL_OF_CODE.get(code):
        return f"was stopped by {known.name}"
    return f"exited with code {code}"


def _died_unasked(group: ProcessGroup, code: int) -> bool:
    """Whether a shell would have named the signal, had we not stood between it and the command."""
    expected = {signal.SIGINT, signal.SIGPIPE, *group.received}
    return (group.died_of_signal or code == _KILLED) and code - 128 not in expected


def _about_our_kill(seconds: float, command: Command) -> str:
    killed = f"the command had not stopped after {formatting.length(seconds)}, and was killed"
    if seconds >= command.kill_after:
        return f"{killed}; --kill-after sets that time"
    return f"{killed} before its job's cancel_grace, or an outer `exec`'s --kill-after, ran out"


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
    if " " in program or "=" in program:
        # This is a shell's line, and its other words may be secret.
        problem = problem.replace(repr(program), repr(program_of(program)))
    with _reporting(job, stops):
        job.fail("cannot_run", problem, next_action="Check the command, and run it again.")
    missing = isinstance(error, FileNotFoundError)
    return exit_codes.NOT_FOUND if missing else exit_codes.CANNOT_EXECUTE


def _why_stopped(job: Claim) -> str:
    if refusal := job._state.refusal:
        return f"the server refused to renew its claim: {errors.about_call(refusal)}"
    if stall := job._state.stall:
        return formatting.failure(stall)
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
