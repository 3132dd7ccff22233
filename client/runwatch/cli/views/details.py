"""One operation, group or balance in full, with what matters most on top."""

import json
import sys
import textwrap
from collections.abc import Iterable
from decimal import Decimal

from google.protobuf.struct_pb2 import Value
from google.protobuf.timestamp_pb2 import Timestamp
from rich.text import Text

from runwatch._frontend import formatting
from runwatch._values.enums import DECISIONS
from runwatch._values.json import from_json
from runwatch.cli.views import advice, terminal
from runwatch.cli.views.output import inert
from runwatch.v1 import operation_pb2 as pb
from runwatch.v1 import run_pb2
from runwatch.v1.credit_service_pb2 import Balance
from runwatch.v1.status_service_pb2 import Group

_Facts = Iterable[tuple[str, str | Text]]

_LABEL_WIDTH = 10
_LONGEST_JSON = 400


def show_outcome(operation: pb.Operation, scope_flags: str) -> None:
    _show([*_outcome(operation), ("Next", _next(operation, scope_flags))])


def show_correction(operation: pb.Operation, scope_flags: str) -> None:
    """Shows the answer to a refund or an adjustment, which may be a repeat on deleted work."""
    if operation.HasField("created_at"):
        show_outcome(operation, scope_flags)
    else:
        note = f"this was recorded earlier, and {operation.id} has been deleted since"
        _show([("State", terminal.state(formatting.state(operation))), ("Note", note)])


def show_operation(operation: pb.Operation, scope_flags: str) -> None:
    show_outcome(operation, scope_flags)
    print()
    _show([*_identity(operation), *_history(operation), *_products(operation)])


def show_group(group: Group) -> None:
    charged = formatting.points(group.net_charged_points)
    stopping = f"{group.active:,} winding down" if group.done and group.active else ""
    state = formatting.join("done" if group.done else "not done", stopping, "closed" * group.closed)
    members = Text(f"{group.total:,}: " if group.total else "none") + terminal.counts(group.counts)
    # In a group that is done, only members that are winding down are active.
    is_over = group.done and not group.active
    _show(
        [
            ("State", Text(state, "bold")),
            ("Members", members + (f"; {group.superseded:,} rerun" if group.superseded else "")),
            ("Deleted", terminal.counts(group.deleted)),
            *formatting.group_limits(group).items(),
            (
                "Changed",
                _when(group.changed_at) + (f" by {group.changed_by}" if group.changed_by else ""),
            ),
            ("Cost", formatting.dollars(group.cost_usd) + ("" if is_over else " so far")),
            ("Charged", charged if Decimal(group.net_charged_points or 0) else ""),
            ("Group", group.group_id),
        ]
    )


def show_balance(balance: Balance) -> None:
    if not balance.metered:
        _show([("Balance", "not metered; the first `runwatch credits grant` starts metering")])
        return
    _show(
        [
            ("Balance", formatting.points(balance.remaining_points)),
            ("Granted", formatting.points(balance.granted_points)),
            ("Charged", formatting.points(balance.net_charged_points)),
            ("Account", balance.account),
        ]
    )


def _show(facts: _Facts) -> None:
    room = max(20, terminal.console().width - _LABEL_WIDTH) if sys.stdout.isatty() else sys.maxsize
    lines, previous = [], ""
    for label, value in facts:
        # Links and commands stay in one piece, to be copied.
        pieces = [value] if isinstance(value, Text) else map(Text, _wrap(inert(value), room))
        for piece in filter(None, pieces):
            heading = "" if label == previous else label
            lines.append(Text.assemble((heading.ljust(_LABEL_WIDTH), "dim"), piece))
            previous = label
    terminal.show(lines)


def _wrap(value: str, room: int) -> list[str]:
    return textwrap.wrap(value, room, break_long_words=False, break_on_hyphens=False)


def _next(operation: pb.Operation, scope_flags: str) -> str | Text:
    action = advice.next_action(operation, scope_flags)
    return action if operation.done else terminal.text(action)


def _outcome(operation: pb.Operation) -> _Facts:
    state = terminal.state(formatting.state(operation))
    state.stylize("bold")
    attempt = f" (attempt {operation.attempt} of {operation.policy.max_attempts})"
    yield "State", Text.assemble(state, attempt if operation.policy.max_attempts > 1 else "")
    yield "Reason", formatting.reason(operation) or operation.generation.notice
    if stopping := formatting.is_winding_down(operation):
        yield "Worker", f"winding down until {_when(operation.winding_down_until)} at the latest"
    rate, budget = formatting.hourly_rate(operation), operation.policy.budget_usd
    cost = formatting.join(
        formatting.cost(operation) + (" so far" if stopping or not operation.done else ""),
        formatting.late_spend(operation),
        formatting.refund(operation),
        formatting.later_refund(operation),
        formatting.adjustment(operation),
        f"{formatting.dollars(rate)} an hour" if rate else "",
        f"budget {formatting.dollars(budget)}" if budget else "",
    )
    yield "Cost", cost


def _identity(operation: pb.Operation) -> _Facts:
    yield "Id", operation.id
    yield "Kind", formatting.kind(operation)
    yield "Name", operation.name
    yield "Group", operation.group_id
    yield "Account", operation.account
    yield "Priority", str(operation.priority or "")
    yield "Locks", formatting.join(*operation.locks)
    yield "Rerun of", operation.rerun_of
    yield "Scope", formatting.scope(operation)
    yield (
        "Tags",
        formatting.join(*(f"{key}={value}" for key, value in sorted(operation.tags.items()))),
    )
    yield "Progress", formatting.progress(operation)
    if operation.HasField("holder"):
        heard = f"last heard {formatting.age(operation.holder.last_heard_at)}"
        yield "Worker", formatting.join(operation.holder.worker, heard)
    if operation.reserved_by:
        yield "Worker", f"reserved for {operation.reserved_by}"


def _history(operation: pb.Operation) -> _Facts:
    yield "Created", _when(operation.created_at)
    yield "Started", _when(operation.started_at)
    yield "Ended", _when(operation.ended_at)
    for attempt in operation.attempts if operation.attempt > 1 else ():
        facts = (
            attempt.worker,
            formatting.dollars(attempt.cost_usd),
            formatting.failure(attempt.failure),
        )
        yield "Attempts", f"{attempt.number}: {formatting.join(*facts)}"
    for approval in operation.run.approvals:
        yield "Approvals", _approval(approval)
    for machine in operation.job.machines:
        seconds = formatting.epoch(machine.down_at) - formatting.epoch(machine.up_at)
        up = formatting.length(seconds - formatting.clock_steps(machine))
        used = f"up for {up}" if machine.HasField("down_at") else "up now"
        rate = f"{formatting.dollars(machine.cost_per_hour)} an hour"
        yield "Machines", formatting.join(machine.name, rate, used)
    for key, usd in sorted(operation.spend_usd.items()):
        yield "Spend", f"{key}: {formatting.dollars(usd)}" if key else formatting.dollars(usd)


def _products(operation: pb.Operation) -> _Facts:
    if operation.job.HasField("exit_code"):
        yield "Exit code", str(operation.job.exit_code)
    generation = operation.generation
    images = {image.index: image.url + " (expired)" * image.expired for image in generation.images}
    images |= {image.index: formatting.failure(image.failure) for image in generation.failed_images}
    for index, told in sorted(images.items()):
        yield "Images", f"{index}: {told}"
    for artifact in operation.artifacts:
        yield "Artifacts", f"{artifact.name}: {artifact.url}"
    yield "Input", _json(operation.input)
    yield "Result", _json(operation.result)


def _when(at: Timestamp) -> str:
    return f"{formatting.local_time(at)} ({formatting.age(at)})" if at.seconds else ""


def _approval(approval: run_pb2.Approval) -> str:
    if decision := DECISIONS.word(approval.decision):
        who = formatting.person(approval.decided_by, approval.on_behalf_of)
        told = formatting.join(f"{decision} by {who}" if who else decision, approval.comment)
    else:
        expiry = (
            f"deadline {formatting.age(approval.expires_at)}" if approval.expires_at.seconds else ""
        )
        told = formatting.join("undecided", expiry)
    return f"{approval.key}{' (optional)' * approval.optional}: {told}"


def _json(value: Value) -> str:
    if not value.WhichOneof("kind"):
        return ""
    whole = json.dumps(from_json(value), ensure_ascii=False)
    return whole if len(whole) <= _LONGEST_JSON else f"{whole[:_LONGEST_JSON]}... (--json has all)"
