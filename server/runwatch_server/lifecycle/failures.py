"""The failures that the server itself finds."""

from runwatch.v1.failure_pb2 import Failure
from runwatch_server.common.times import SECOND

WORKER_LOST = Failure(
    code="worker_lost",
    message="The worker was not heard from before its lease ran out.",
    retryable=True,
    next_action="Check the worker's logs; raise max_attempts to have such work retried.",
)
MAX_RUNTIME = Failure(
    code="max_runtime",
    message="The attempt ran for longer than max_runtime.",
    next_action="Raise max_runtime or split the work, and create it again.",
)
DEADLINE = Failure(
    code="deadline",
    message="The work was not done within its timeout.",
    next_action="Raise the timeout, or check that a worker takes this work, and create it again.",
)
NO_CAPACITY = Failure(
    code="no_capacity",
    message="No capacity was found within capacity_wait.",
    retryable=True,
    next_action="Create it again later, with a longer capacity_wait or for other machines.",
)
BUDGET_REACHED = Failure(
    code="budget_reached",
    message="The cost reached budget_usd.",
    next_action="Raise budget_usd and create it again.",
)
OWN_TREE_BUDGET_REACHED = Failure(
    code=BUDGET_REACHED.code,
    message="The cost of this work and of all below it reached budget_usd.",
    next_action=BUDGET_REACHED.next_action,
)
ANCESTOR_BUDGET_REACHED = Failure(
    code=BUDGET_REACHED.code,
    message="The cost of an ancestor and of all below it reached that ancestor's budget_usd.",
    next_action="Raise the ancestor's budget_usd and create it again.",
)
GROUP_BUDGET_REACHED = Failure(
    code="group_budget_reached",
    message="The cost of its group reached the group's budget.",
    next_action="Raise the group's budget, and rerun it.",
)
APPROVAL_REJECTED = Failure(
    code="approval_rejected",
    message="The approval was rejected.",
    next_action="Read the approval's comment before asking again in a new run.",
)
APPROVAL_EXPIRED = Failure(
    code="approval_expired",
    message="Nobody decided on the approval in time.",
    retryable=True,
    next_action="Create the run again, and tell the approver or allow more time.",
)
NOT_MADE = Failure(
    code="not_made",
    message="The task ended before this image was made.",
    next_action="Its points were refunded. A new task would be charged anew, so ask first.",
)


# These numbers are the same on Linux and macOS.
_SIGNALS = {
    1: "SIGHUP, usually because its terminal was closed",
    2: "SIGINT, usually by Ctrl-C",
    4: "SIGILL, usually because it was built for another processor",
    6: "SIGABRT, usually after a failed check in native code",
    9: "SIGKILL, usually because it ran out of memory",
    11: "SIGSEGV, usually after a fault in native code",
    13: "SIGPIPE, usually because the reader of its output had gone",
    15: "SIGTERM, usually because its machine or container was being stopped",
}


def exit_code(code: int) -> Failure:
    # For a death by a signal, a shell gives 128 plus its number, and Python gives its negative.
    signal = _SIGNALS.get(-code if code < 0 else code - 128)
    cause = f", which means that it was killed by {signal}" if signal else ""
    return Failure(
        code="exit_code",
        message=f"The command exited with code {code}{cause}.",
        next_action="Read the command's output, mend the cause and create the job again.",
    )


def stalled(timeout: int, *, starting: bool) -> Failure:
    silence = f"no report and no output for {timeout / SECOND:,.6f}".rstrip("0").rstrip(".")
    phase, advice = "", "See in its output where it hung. If it was only quiet, report progress"
    if starting:
        phase = ", while it was still starting"
        advice = "Check that its machine comes up. If that is only slow, report progress meanwhile"
    return Failure(
        code="stalled",
        message=f"The attempt had {silence} s{phase}.",
        retryable=True,
        next_action=f"{advice} or raise stall_timeout.",
    )


def all_images_failed(*, retryable: bool) -> Failure:
    return Failure(
        code="all_images_failed",
        message="No image could be made.",
        retryable=retryable,
        next_action="The points were refunded. See each failed image for its cause.",
    )
