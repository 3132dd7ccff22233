"""`runwatch wait`."""

import copy
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack, closing, suppress
from typing import Annotated, NoReturn

import typer

from runwatch import Client, Error, Group, NotFound
from runwatch._frontend import formatting, trees
from runwatch._frontend.connection import Server
from runwatch._frontend.options import Commands, identifier, switch
from runwatch._transport.caller import deadline_after
from runwatch._transport.threads import iterate
from runwatch._transport.watch_stream import DeadlineReached, follow
from runwatch.cli import exit_codes, groups, tree_poll
from runwatch.cli.options import common
from runwatch.cli.views import listings, live_limits, outages, terminal
from runwatch.cli.views.live_table import LiveTable
from runwatch.cli.views.output import remark, say, say_json_line
from runwatch.v1.operation_pb2 import STATE_SUCCEEDED, Filter, Operation
from runwatch.v1.status_service_pb2 import WatchRequest

commands = Commands("Looking")

_STOPPED_AT_FAILURE = "stopped waiting at a failure; any other work goes on"


@commands.command()
def wait(
    server: Server,
    ids: common.Ids = None,
    group: Annotated[str | None, identifier("GROUP", "Wait for all of this group.")] = None,
    parent: Annotated[str | None, identifier("ID", "Wait for its children.")] = None,
    root: Annotated[str | None, identifier("ID", "Wait for its tree, and show each.")] = None,
    tree: Annotated[bool, switch("--tree", "With ids: wait for all below them too.")] = False,
    fail_fast: Annotated[
        bool, switch("--fail-fast", "Exit 1 as soon as one ends without success.")
    ] = False,
    timeout: common.Timeout = None,
    as_json: common.JsonLines = False,
) -> None:
    """Wait for operations to end. Ctrl-C leaves the work alone.

    Exits 0 if all succeeded, 1 if any ended otherwise, 124 if the time ran out,
    and 3 if the call itself failed. In a group or a tree, a rerun stands in for
    the work that it repeats, and deleted work counts as it ended.

    Examples:
      runwatch wait train-42 eval-42 --timeout 1h30m && ./deploy
      runwatch wait --group sweep-7 --fail-fast
      runwatch wait --tree pipeline-7
    """
    if sum(map(bool, (ids, group, parent, root))) != 1:
        raise typer.BadParameter("give ids or --group or --parent or --root, and only one of them")
    if tree and not ids:
        raise typer.BadParameter("it goes with ids", param_hint="--tree")
    if (tree or parent or root) and server.many_scopes:
        raise typer.BadParameter("a tree is in one workspace and environment, not '*'")
    if group and server.many_scopes:
        raise typer.BadParameter("a group is in one workspace and environment, not '*'")
    waiting = _Wait(deadline_after(timeout), fail_fast, as_json, server.many_scopes)
    try:
        with server.connect() as rw:
            rw = outages.reported(rw)
            if group:
                succeeded = _wait_for_group(rw, group, waiting)
            elif root:
                waiting.until_done(rw, Filter(root_id=root))
                succeeded = _tree_succeeded(rw.get(root).proto)
            elif parent:
                succeeded = _wait_for_children(rw, parent, waiting)
            elif tree:
                succeeded = _wait_for_trees(rw, common.split_ids(ids) or [], waiting)
            else:
                operations = waiting.until_done(rw, Filter(ids=common.split_ids(ids)))
                succeeded = all(operation.state == STATE_SUCCEEDED for operation in operations)
    except KeyboardInterrupt:
        remark("stopped waiting; the work goes on")
        raise
    if not succeeded:
        raise typer.Exit(exit_codes.UNSUCCESSFUL)


def _wait_for_group(rw: Client, id: str, waiting: "_Wait") -> bool:
    """Returns whether the group succeeded. The server is asked, since a watch lacks the deleted."""
    while True:
        seen = waiting.until_done(rw, Filter(group_id=id))
        try:
            group, failed = groups.judge(rw, id)
        except NotFound:
            if any(member.state != STATE_SUCCEEDED and not member.rerun_as for member in seen):
                return False
            if seen:
                raise NotFound(f"the group {id} was erased while this command waited") from None
            raise _no_members(id) from None
        short = groups.is_short(group)
        if not (group.total or short):
            raise _no_members(id)
        if group.done:
            break
        # Otherwise a member has joined since the watch ended.
        if time.monotonic() >= waiting.deadline:
            _give_up(_members(group) if short else "unfinished members; the work goes on")
    _tell_deleted_failures(group)
    if short:
        remark(f"{id} was closed with {_members(group)}")
    return not (failed or short)


def _wait_for_children(rw: Client, id: str, waiting: "_Wait") -> bool:
    if not (children := waiting.until_done(rw, Filter(parent_id=id))):
        remark(f"{id} has no children, so there is nothing to wait for")
    ids = {child.id for child in children}
    return all(child.state == STATE_SUCCEEDED or child.rerun_as in ids for child in children)


def _wait_for_trees(rw: Client, ids: list[str], waiting: "_Wait") -> bool:
    """Returns whether all of each tree succeeded. Only totals are read, since it may be large."""
    succeeded = True
    for operations in tree_poll.poll(rw, ids, waiting.deadline):
        left = Counter[str]()
        for operation in operations:
            counts = trees.counts(operation)
            left += trees.unfinished(counts)
            if not trees.unfinished(counts):
                waiting.tell(operation)
                succeeded &= _tree_succeeded(operation)
            elif waiting.fail_fast:
                succeeded &= _tree_succeeded(operation)
        if left and waiting.fail_fast and not succeeded:
            raise Error(_STOPPED_AT_FAILURE)
    if left:
        for operation in operations:
            if trees.unfinished(trees.counts(operation)):
                waiting.tell(operation)
        _give_up(f"{formatting.tally(left)}; the work goes on")
    return succeeded


def _tree_succeeded(operation: Operation) -> bool:
    """Whether nothing in the tree has failed so far. It tells of failures below the operation."""
    failed = trees.failures(operation)
    if failed and (below := trees.unsuccessful(trees.counts_below(operation))):
        remark(f"work below {operation.id} did not succeed: {formatting.tally(below)}")
    return not failed


def _has_failed(
    rw: Client, filter: Filter, operations: Iterable[Operation], is_snapshot: bool
) -> bool:
    """Whether these latest changes settle a wait."""
    failures = [one for one in operations if one.done and one.state != STATE_SUCCEEDED]
    if filter.ids:
        return bool(failures)
    if filter.parent_id:
        reruns = [one.rerun_as for one in failures if one.rerun_as]
        return len(list(rw.list(ids=reruns, parent=filter.parent_id))) < len(failures)
    if not is_snapshot and all(one.rerun_as and not filter.root_id for one in failures):
        return False
    # A snapshot lacks the deleted members, and a tombstone does not say whether it had a rerun.
    try:
        if filter.root_id:
            return not _tree_succeeded(rw.get(filter.root_id).proto)
        group, failed = groups.judge(rw, filter.group_id)
    except NotFound:
        return False
    _tell_deleted_failures(group)
    return failed


def _tell_deleted_failures(group: Group) -> None:
    if deleted := groups.deleted_failures(group):
        states = formatting.tally(deleted)
        remark(
            f"members of {group.group_id} that have since been deleted did not succeed: {states}"
        )


def _members(group: Group) -> str:
    return formatting.group_limits(group.proto)["Size"]


def _no_members(id: str) -> NotFound:
    return NotFound(f"no operation is in the group {id}; check its id and the workspace")


def _give_up(left: str) -> NoReturn:
    remark(f"the time ran out with {left}")
    raise typer.Exit(exit_codes.OUT_OF_TIME)


class _Wait:
    """Tells of each operation once: as it ends, or at the finish if a table is on the screen."""

    def __init__(self, deadline: float, fail_fast: bool, as_json: bool, scopes: bool) -> None:
        self.deadline = deadline
        self.fail_fast, self._as_json, self._scopes = fail_fast, as_json, scopes
        self._is_snapshot = True
        self._latest: dict[tuple[str, str], Operation] = {}
        self._told: set[tuple[tuple[str, str], int]] = set()
        self._table = LiveTable()

    def until_done(self, rw: Client, filter: Filter) -> list[Operation]:
        """Returns the operations once all have ended, and exits if the wait is over sooner."""
        failed = not self._watch(rw, filter)
        for key, operation in self._latest.items():
            if operation.done or not failed:
                self._tell_once(key)
        if failed:
            raise Error(_STOPPED_AT_FAILURE)
        operations = list(self._latest.values())
        if left := Counter(formatting.state(one) for one in operations if not one.done):
            _give_up(f"{formatting.tally(left)}; the work goes on")
        return operations

    def _watch(self, rw: Client, filter: Filter) -> bool:
        """Returns False if it stopped at a failure, under `--fail-fast`."""
        console = terminal.console(stderr=True)
        live, shown = terminal.is_live(console), False
        request = WatchRequest(filter=filter, until_done=True, scope=rw._caller.scope())
        stream = follow(
            rw._caller, request, self.deadline, start_over=True, on_snapshot=self._forget
        )
        with suppress(DeadlineReached), closing(iterate(stream)) as responses, ExitStack() as stack:
            for response in responses:
                for event in sorted(response.events, key=lambda event: event.revision):
                    operation = copy.deepcopy(event.operation)
                    key = (formatting.scope(operation), operation.id)
                    if event.purged and key not in self._latest:
                        continue  # A tombstone does not say which group it was in.
                    self._latest[key] = operation
                    if live:
                        self._table.add(event)
                    elif operation.done:
                        self._tell_once(key)
                changed = (event.operation for event in response.events)
                if self.fail_fast and _has_failed(rw, filter, changed, self._is_snapshot):
                    return False
                self._is_snapshot = False
                if live and response.synced and not shown:
                    stack.enter_context(self._table.shown(console, transient=True))
                    stack.enter_context(live_limits.refreshed(self._table, rw, filter.group_id))
                    shown = True
        return True

    def _forget(self) -> None:
        """Starts afresh for a new snapshot, since a failover may have undone what was known."""
        self._is_snapshot = True
        self._latest.clear()
        self._table.clear()

    def _tell_once(self, key: tuple[str, str]) -> None:
        operation = self._latest[key]
        if (key, operation.state) in self._told:
            return
        self._told.add((key, operation.state))
        self.tell(operation)

    def tell(self, operation: Operation) -> None:
        if self._as_json:
            say_json_line(operation)
        else:
            say(listings.operation_line(operation, scopes=self._scopes))
