"""One operation, group, balance, account or price in full, with what matters most on top."""

import json
import textwrap
from collections.abc import Iterable, Mapping
from decimal import Decimal

from google.protobuf.struct_pb2 import Value
from google.protobuf.timestamp_pb2 import Timestamp
from rich.text import Text

from runwatch._frontend import formatting, silence
from runwatch._frontend.shortages import Shortage
from runwatch.cli.views import advice, terminal
from runwatch.cli.views.output import inert, say_json
from runwatch.shared.enums import DECISIONS
from runwatch.shared.proto_json import from_json
from runwatch.v1 import operation_pb2 as pb
from runwatch.v1 import run_pb2
from runwatch.v1.credit_service_pb2 import Account, Balance, Price
from runwatch.v1.status_service_pb2 import Group

_Facts = Iterable[tuple[str, str | Text]]

_LABEL_WIDTH = 10
_LONGEST_JSON = 400


def show_outcome(
    operation: pb.Operation,
    scope_flags: str,
    as_json: bool = False,
    shortage: Shortage | None = None,
) -> None:
    if as_json:
        say_json(operation)
    elif operation.HasField("created_at"):
        _show(_outcome(operation, scope_flags, shortage))
    else:
        # A refund or an adjustment may be repeated after its operation has been deleted.
        note = f"this was recorded earlier, and {operation.id} has been deleted since"
        _show([("State", terminal.state(formatting.state(operation))), ("Note", note)])


def show_operation(
    operation: pb.Operation,
    ancestors: Mapping[str, pb.Operation],
    scope_flags: str,
    shortage: Shortage | None,
) -> None:
    """`ancestors` has its parent and its root by id, unless they have been deleted."""
    _show(_outcome(operation, scope_flags, shortage))
    print()
    _show([*_identity(operation, ancestors), *_history(operation), *_products(operation)])


def show_group(group: Group, as_json: bool) -> None:
    if as_json:
        say_json(group)
    else:
        _show(_group(group))


def _group(group: Group) -> _Facts:
    # In a group that is done, only members that are winding down are active.
    stopping = f"{group.active:,} winding down" if group.done and group.active else ""
    state = formatting.join("done" if group.done else "not done", stopping, "closed" * group.closed)
    yield "State", Text(state, "bold")
    members = Text(f"{group.total:,}: " if group.total else "none") + terminal.counts(group.counts)
    yield "Members", members + (f"; {group.superseded:,} rerun" if group.superseded else "")
    yield "Deleted", terminal.counts(group.deleted)
    yield from formatting.group_limits(group).items()
    who = formatting.person(group.changed_by, group.changed_on_behalf_of)
    yield "Changed", _when(group.changed_at) + (who and f" by {who}")
    so_far = " so far" if stopping or not group.done else ""
    yield "Cost", formatting.dollars(group.cost_usd) + so_far
    if Decimal(group.net_charged_points or 0):
        yield "Charged", formatting.points(group.net_charged_points)
    yield "Group", group.group_id


def show_balance(balance: Balance, as_json: bool) -> None:
    if as_json:
        say_json(balance)
    else:
        _show(_balance(balance))


def _balance(balance: Balance) -> _Facts:
    if not balance.metered:
        yield "Balance", "not metered; the first `runwatch credits grant` starts metering"
        return
    yield "Balance", formatting.points(balance.remaining_points)
    yield "Granted", formatting.points(balance.granted_points)
    yield "Charged", formatting.points(balance.net_charged_points)
    yield "Account", balance.account


def show_account(account: Account, as_json: bool) -> None:
    if as_json:
        say_json(account)
    else:
        _show(_account(account))


def _account(account: Account) -> _Facts:
    yield "Limit", formatting.account_limit(account)
    if account.name == "*":
        yield "Account", "each that has no limit of its own"
    else:
        yield "Active", f"{account.active:,}"
        yield "Account", account.name


def show_price(price: Price, as_json: bool) -> None:
    if as_json:
        say_json(price)
    elif points := price.points_per_image:
        _show([("Price", f"{formatting.points(points)} an image"), ("Name", price.name)])
    else:
        _show([("Price", "none; each task states its own"), ("Name", price.name)])


def _show(facts: _Facts) -> None:
    room = max(20, terminal.width() - _LABEL_WIDTH)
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


def _outcome(operation: pb.Operation, scope_flags: str, shortage: Shortage | None) -> _Facts:
    state = terminal.state(formatting.state(operation))
    state.stylize("bold")
    attempt = f" (attempt {operation.attempt} of {operation.policy.max_attempts})"
    yield "State", Text.assemble(state, attempt if operation.policy.max_attempts > 1 else "")
    yield "Reason", formatting.reason(operation) or operation.generation.notice
    yield "Reason", shortage.reason if shortage else Text(silence.warning(operation), "yellow")
    if stopping := formatting.is_winding_down(operation):
        yield "Worker", f"winding down until {_when(operation.winding_down_until)} at the latest"
    rate, budget = formatting.hourly_rate(operation), operation.policy.budget_usd
    late = operation.late_spend_usd
    cost = formatting.join(
        formatting.cost(operation) + (" so far" if stopping or not operation.done else ""),
        f"{formatting.dollars(late)} of it reported after the ending" if late else "",
        formatting.corrections(operation),
        f"{formatting.dollars(rate)} an hour" if rate else "",
        f"budget {formatting.dollars(budget)}" if budget and not operation.HasField("tree") else "",
    )
    yield "Cost", cost
    if operation.HasField("tree"):
        yield "Tree", _tree_cost(operation)
        yield "Tree", Text(f"{operation.tree.total:,}: ") + terminal.counts(operation.tree.counts)
    action = advice.next_action(operation, scope_flags, shortage)
    yield "Next", action if action == operation.failure.next_action else terminal.text(action)


def _tree_cost(operation: pb.Operation) -> str:
    (usd, points), budget = formatting.tree_amounts(operation), operation.policy.budget_usd
    cost = formatting.dollars(usd) + (f" and {formatting.points(points)}" if points else "")
    so_far = " so far" if formatting.has_unfinished_tree(operation) else ""
    return formatting.join(
        f"{cost} in all{so_far}", f"budget {formatting.dollars(budget)}" if budget else ""
    )


def _ancestor(id: str, ancestors: Mapping[str, pb.Operation]) -> str:
    if (found := ancestors.get(id)) is None:
        return f"{id} (deleted)"
    return f"{id} ({formatting.join(found.name, formatting.state(found), _tree_cost(found))})"


def _identity(operation: pb.Operation, ancestors: Mapping[str, pb.Operation]) -> _Facts:
    yield "Id", operation.id
    yield "Kind", formatting.kind(operation)
    yield "Name", operation.name
    if operation.parent_id:
        yield "Parent", _ancestor(operation.parent_id, ancestors)
        is_parent = operation.root_id == operation.parent_id
        yield "Root", operation.root_id if is_parent else _ancestor(operation.root_id, ancestors)
    yield "Group", operation.group_id
    yield "Account", operation.account
    yield "Priority", str(operation.priority or "")
    yield "Locks", formatting.join(*operation.locks)
    yield "Rerun of", operation.rerun_of
    yield "Scope", formatting.scope(operation)
    yield "Tags", ", ".join(f"{key}={value}" for key, value in sorted(operation.tags.items()))
    yield "Progress", formatting.progress(operation)
    if operation.HasField("holder"):
        heard = f"last heard {formatting.age(operation.holder.last_heard_at)}"
        yield "Worker", formatting.join(operation.holder.worker, heard)
    if operation.reserved_by:
        yield "Worker", f"reserved for {operation.reserved_by}"
    if (silent := silence.seconds(operation)) is not None:
        yield "Silent", f"for {formatting.length(silent)}, with no report and no output"
    if (timeout := silence.stall_timeout(operation)) and not operation.done:
        yield "Stalls", f"after {formatting.length(timeout)} of silence"


def _history(operation: pb.Operation) -> _Facts:
    yield "Created", _when(operation.created_at)
    yield "Started", _when(operation.started_at)
    yield "Ended", _when(operation.ended_at)
    if lengths := formatting.seconds_queued_and_running(operation):
        queued, running = map(formatting.length, lengths)
        yield "Time", f"{queued} queued, {running} running"
    for attempt in operation.attempts if operation.attempt > 1 else ():
        cost, failure = formatting.dollars(attempt.cost_usd), formatting.failure(attempt.failure)
        yield "Attempts", f"{attempt.number}: {formatting.join(attempt.worker, cost, failure)}"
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
    yield "Saved", "a checkpoint" * operation.has_checkpoint
    yield "Input", _json(operation.input)
    yield "Result", _json(operation.result)


def _when(at: Timestamp) -> str:
    return f"{formatting.local_time(at)} ({formatting.age(at)})" if at.seconds else ""


def _approval(approval: run_pb2.Approval) -> str:
    if decision := DECISIONS.word(approval.decision):
        who = formatting.person(approval.decided_by, approval.on_behalf_of)
        told = formatting.join(f"{decision} by {who}" if who else decision, approval.comment)
    elif approval.expires_at.seconds:
        told = f"undecided, deadline {formatting.age(approval.expires_at)}"
    else:
        told = "undecided"
    return f"{approval.key}{' (optional)' * approval.optional}: {told}"


def _json(value: Value) -> str:
    if not value.WhichOneof("kind"):
        return ""
    whole = json.dumps(from_json(value), ensure_ascii=False)
    return whole if len(whole) <= _LONGEST_JSON else f"{whole[:_LONGEST_JSON]}... (--json has all)"
