# Generated from asyncio/wait.py by `make format`. Edit that file instead.
"""Methods that wait for work or watch it. None of them polls."""

from collections.abc import Callable, Generator, Mapping
from types import UnionType
from typing import cast

from runwatch._api.base import ClientBase
from runwatch._calls import cursors, filters, waits
from runwatch._models.generation import FailedImage, Image
from runwatch._models.operation import Event, Group, Operation
from runwatch._models.work_errors import result_of
from runwatch._transport import rpc
from runwatch._transport.caller import deadline_after, wait_seconds
from runwatch._transport.threads import drive, iterate
from runwatch._values.relatives import Work, scope_for
from runwatch._values.scalars import Seconds, Several, to_timeout
from runwatch._values.typed import Payload, reader
from runwatch._worker.stop_guard import StopGuard
from runwatch.shared.errors import invalid
from runwatch.v1 import status_service_pb2 as pb
from runwatch.v1.operation_pb2 import Filter


class WaitMethods(ClientBase):
    def wait(
        self,
        id: str,
        *,
        timeout: Seconds | None = None,
        stop_at_approval: bool = False,
        tree: bool = False,
    ) -> Operation:
        """Waits for the operation to end, through any outage, and returns it.

        At `timeout`, or with `stop_at_approval` when it awaits an approval, the operation is
        returned as it last changed, with `done` false. With `tree`, the wait lasts until all below
        it has ended too, which `tree.done` shows if it has had a child.

        Inside work that is stopped, any wait for one of its descendants raises Stopped.
        """
        deadline = deadline_after(to_timeout(timeout))
        wait = waits.wait_for_tree if tree else waits.wait
        guard = StopGuard(self._caller, Filter(ids=[id]), deadline=deadline)
        waiting = wait(guard.caller, id, deadline, stop_at_approval=stop_at_approval)
        operation = drive(guard.during(waiting))
        drive(guard.check_after(operation))
        return operation

    def result(
        self,
        id: str,
        *,
        type: type[Payload] | UnionType | None = None,
        timeout: Seconds | None = None,
    ) -> Payload:
        """Waits for the operation to succeed, and returns its result.

        Raises Failed, Cancelled or TimedOut if it ends otherwise, and NotDone at `timeout`.
        With `type`, such as a pydantic model or a dataclass, it returns one or raises
        ResultMismatch.
        """
        read = reader(type, "type", "result")
        return cast(Payload, result_of(self.wait(id, timeout=timeout), read))

    def as_completed(
        self,
        ids: Several = None,
        *,
        kinds: Several = None,
        names: Several = None,
        group: str | None = None,
        parent: Work | None = None,
        root: Work | None = None,
        roots_only: bool = False,
        tags: Mapping[str, str] | None = None,
        account: str | None = None,
        timeout: Seconds | None = None,
        workspace: str | None = None,
        environment: str | None = None,
    ) -> Generator[Operation, None, None]:
        """Yields each matching operation once, as it ends, until none is unfinished.

        Raises NotFound for an unknown id or group, and NotDone at `timeout`.
        """
        filter = filters.select(
            ids,
            kinds,
            names,
            group,
            tags,
            account=account,
            parent=parent,
            root=root,
            roots_only=roots_only,
            read_only=True,
        )
        if filter is None:
            return iterate(waits.nothing())
        scope = scope_for(self._caller.scope(workspace, environment), parent, root)
        request = pb.WatchRequest(filter=filter, endings_only=True, until_done=True, scope=scope)
        deadline = deadline_after(to_timeout(timeout))
        guard = StopGuard(self._caller, filter, scope, deadline=deadline)
        return iterate(guard.each(waits.endings(guard.caller, request, deadline)))

    def images(
        self, id: str, *, timeout: Seconds | None = None
    ) -> Generator[Image | FailedImage, None, None]:
        """Yields a generation task's images, each when it is ready or has failed.

        Raises NotDone at `timeout`.
        """
        request = pb.WaitImagesRequest(id=id, scope=self._caller.scope())
        deadline = deadline_after(to_timeout(timeout))
        guard = StopGuard(self._caller, Filter(ids=[id]), deadline=deadline)
        images = waits.images(guard.caller, request, deadline)
        return iterate(guard.each(images, lambda image: image.failure))

    def group(self, group: str, *, wait: Seconds | None = 0) -> Group:
        """Counts a group's operations by state, and adds up their cost.

        It first waits up to `wait` for all of them to end; None sets no limit.
        """
        deadline = deadline_after(to_timeout(wait, "wait"))
        request = pb.GetGroupRequest(group_id=group, scope=self._caller.scope())
        if not wait_seconds(deadline):
            return Group((drive(self._caller.call(rpc.GET_GROUP, request))).group)
        guard = StopGuard(self._caller, Filter(group_id=group), deadline=deadline)
        while True:
            polling = guard.caller.long_poll(rpc.GET_GROUP, request, deadline)
            found = (drive(guard.during(polling))).group
            if found.counts.get("cancelled") or found.counts.get("failed"):
                drive(guard.catch_up())
            if found.done or not wait_seconds(deadline):
                return Group(found)

    def watch(
        self,
        *,
        ids: Several = None,
        kinds: Several = None,
        states: Several = None,
        names: Several = None,
        group: str | None = None,
        parent: Work | None = None,
        root: Work | None = None,
        roots_only: bool = False,
        tags: Mapping[str, str] | None = None,
        account: str | None = None,
        done: bool | None = None,
        after: str | int | None = None,
        endings_only: bool = False,
        until_done: bool = False,
        timeout: Seconds | None = None,
        on_synced: Callable[[], object] | None = None,
        workspace: str | None = None,
        environment: str | None = None,
    ) -> Generator[Event, None, None]:
        """Yields every change to the matching operations, once each and in order.

        The watch starts with a snapshot, or `after` an event's cursor. `on_synced` is called once,
        when it has caught up with the present. It ends at `timeout`, but not before it has caught
        up, or with `until_done` when nothing that matches is unfinished.
        """
        filter = filters.select(
            ids,
            kinds,
            names,
            group,
            tags,
            states,
            done,
            account=account,
            parent=parent,
            root=root,
            roots_only=roots_only,
            read_only=True,
        )
        request = pb.WatchRequest(
            filter=filter,
            endings_only=endings_only,
            until_done=until_done,
            scope=scope_for(self._caller.scope(workspace, environment), parent, root),
        )
        start = cursors.read(after)
        if start and not start.within_snapshot:
            request.after_revision, request.log_id = start.revision, start.log_id
        elif start and not endings_only:
            raise invalid("after", "is from a watch with endings_only, and suits no other")
        if filter is None:
            return iterate(waits.nothing())
        deadline = deadline_after(to_timeout(timeout))
        guard = StopGuard(self._caller, filter, request.scope, deadline=deadline)
        return iterate(guard.each(waits.events(guard.caller, request, deadline, start, on_synced)))
