"""`runwatch exec`: any command as a job."""

import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import PurePath
from typing import Annotated, Any

import typer

from runwatch._client import Client
from runwatch._errors import CallError, IdTaken
from runwatch._snapshots.parts import Policy
from runwatch._work.claim import Claim
from runwatch.cli import complaints, describing, exits, flags, inputs, words
from runwatch.cli.connecting import Server
from runwatch.cli.flags import option, with_flags
from runwatch.cli.output import inert, remark

commands = typer.Typer()

# A command that ran for hours deserves more patience than a mistyped address.
_PATIENCE_ONCE_STARTED = 600
_TIME_TO_CONFIRM = 25


@commands.command(
    "exec", rich_help_panel="Acting", context_settings={"allow_interspersed_args": False}
)
@with_flags(work=describing.work, limits=describing.limits, server=Server)
def execute(
    server: Server,
    work: dict[str, Any],
    limits: dict[str, Any],
    command: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="No shell reads it.")
    ],
    name: Annotated[str | None, option("--name", "NAME", "Default: the program's.")] = None,
    cost_per_hour: Annotated[
        str, option("--cost-per-hour", "USD", "What this machine costs.", parser=inputs.money)
    ] = "0",
    kill_after: Annotated[
        float, flags.duration("--kill-after", "From SIGTERM to SIGKILL. Default: 5s.")
    ] = 5,
) -> None:
    """Run a command as a job, passing on its output and exit code.

    A cancel or a limit ends its whole process group. If the job cannot be
    recorded, the command is not started and the exit code is 125.

    Examples:
      runwatch exec --id nightly -- make all
      runwatch exec --cost-per-hour 2.40 --budget 20 -- python train.py --lr 0.1
    """
    described = any((name, work["group"], work["tags"])) or any(
        value is not None for value in (work["input"], *limits.values())
    )
    work["policy"] = Policy(**limits, cancel_grace=kill_after + _TIME_TO_CONFIRM)
    with ExitStack() as stack:
        try:
            rw = stack.enter_context(server.connect())
            list(rw.list(limit=1))
            rw = rw.with_options(retry_for=_PATIENCE_ONCE_STARTED)
            try:
                name = name or inert(PurePath(command[0]).name)[:256]
                job = stack.enter_context(rw.track(name, kind="job", **work))
            except IdTaken:
                job = _take_queued(rw, work["id"], described)
            job.machine_up(socket.gethostname(), cost_per_hour=cost_per_hour)
            job.start()
        except CallError as error:
            remark(f"{complaints.about_call(error)}. The command was not started")
            raise typer.Exit(exits.NOT_STARTED) from None
        # The ending is ours to report: leaving `track` would call any exit a success.
        stack.callback(job.detach)
        # Not in a pipe or a log: cron, for one, mails whatever a command prints.
        if sys.stderr.isatty() and not work["id"]:
            remark(f"this is the job {job.id}")
        raise typer.Exit(_run(job, command, kill_after))


def _take_queued(rw: Client, id: str, described: bool) -> Claim:
    """Flags that describe a new job would be lost on one that exists."""
    if not described and (job := rw.claim(ids=id, kinds="job")):
        return job
    found = rw.get(id)
    raise IdTaken(f"the {found.kind} {id} exists and is {found.state}; choose another --id")


def _run(job: Claim, command: list[str], kill_after: float) -> int:
    # Windows lacks its signals, and has the other commands.
    from runwatch.cli.process_group import ProcessGroup

    try:
        group = ProcessGroup(command)
    except OSError as error:
        problem = f"cannot run {command[0]!r}: {error.strerror}"
        if " " in command[0]:
            problem += "; for a shell's syntax, write -- sh -c '...'"
        remark(problem)
        with _reporting(job):
            job.fail("cannot_run", problem, next_action="Check the command, and run it again.")
        return exits.NOT_FOUND if isinstance(error, FileNotFoundError) else exits.CANNOT_EXECUTE

    def end_when_told() -> None:
        job.wait_until_stopped()
        group.end(kill_after)

    threading.Thread(target=end_when_told, daemon=True).start()
    code = group.wait()
    if group.ended_by_us:
        why = words.reason(job.operation.proto) or "its claim ran out while we were cut off"
        remark(f"stopped the command of {job.id}: {why}")
    if not group.ended_by_us or job.stop_reason == "cancelled":
        with _reporting(job):
            if (group.ended_by_us and not code) or (group.interrupted and code):
                job.cancelled()
            else:
                job.exit(code)
    # A command that was cut short has not done its work, however politely it left.
    return code or (exits.TERMINATED if group.ended_by_us else 0)


@contextmanager
def _reporting(job: Claim) -> Iterator[None]:
    """The command's exit code matters more than a failure to record it."""
    try:
        yield
    except CallError as error:
        remark(f"the ending of {job.id} was not recorded: {complaints.about_call(error)}")
