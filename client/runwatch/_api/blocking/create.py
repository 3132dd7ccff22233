# Generated from asyncio/create.py by `make format`. Edit that file instead.
"""Methods that create work."""

from collections.abc import Iterable, Mapping
from typing import Any

from runwatch._api.base import ClientBase
from runwatch._api.specs import Spec
from runwatch._models.operation import Operation
from runwatch._models.parts import Policy
from runwatch._transport import rpc
from runwatch._transport.batching import cut
from runwatch._transport.caller import new_request_id
from runwatch._transport.threads import drive
from runwatch._values.relatives import Work, narrowed, parent_id_of, scope_of
from runwatch._values.scalars import Money, Seconds, Several, to_money, wrong_type
from runwatch._worker import parents
from runwatch.shared.errors import CallError
from runwatch.v1.worker_service_pb2 import BatchCreateRequest, CreateRequest, RerunRequest


class CreateMethods(ClientBase):
    def create_run(
        self,
        name: str = "",
        *,
        id: str = "",
        input: Any = None,
        group: str = "",
        parent: Work | None = None,
        tags: Mapping[str, str] | None = None,
        policy: Policy | None = None,
        priority: int = 0,
        locks: Several = None,
        account: str | None = None,
        approval_key: str = "",
        approval_prompt: str = "",
        approval_timeout: Seconds | None = None,
    ) -> Operation:
        """Creates a run, which is a tool call or any other short piece of work.

        With `approval_key`, the run is queued only once it has been approved. Creating an `id`
        again returns the existing operation, or raises IdTaken if the arguments differ.

        `parent`, an id, an operation or a claim, puts it under that work's cancel and budget.
        """
        spec = Spec.run(
            name,
            id=id,
            input=input,
            group=group,
            parent=parent,
            tags=tags,
            policy=policy,
            priority=priority,
            locks=locks,
            account=account,
            approval_key=approval_key,
            approval_prompt=approval_prompt,
            approval_timeout=approval_timeout,
        )
        return self._create(spec)

    def create_job(
        self,
        name: str = "",
        *,
        id: str = "",
        input: Any = None,
        group: str = "",
        parent: Work | None = None,
        tags: Mapping[str, str] | None = None,
        policy: Policy | None = None,
        priority: int = 0,
        locks: Several = None,
        account: str | None = None,
    ) -> Operation:
        """Creates a job, which is a command on a machine that is paid for by the hour.

        A higher `priority` is claimed first, and no two operations that share one of their `locks`
        run at once. Creating an `id` again returns the existing operation, or raises IdTaken if
        the arguments differ.
        """
        spec = Spec.job(
            name,
            id=id,
            input=input,
            group=group,
            parent=parent,
            tags=tags,
            policy=policy,
            priority=priority,
            locks=locks,
            account=account,
        )
        return self._create(spec)

    def create_generation(
        self,
        name: str = "",
        *,
        id: str = "",
        input: Any = None,
        group: str = "",
        parent: Work | None = None,
        tags: Mapping[str, str] | None = None,
        policy: Policy | None = None,
        priority: int = 0,
        locks: Several = None,
        account: str | None = None,
        image_count: int = 1,
        points_per_image: Money | None = None,
        estimated_max_points: Money | None = None,
        isolate: bool = False,
        parameters: Any = None,
        mime_type: str = "",
        width: int = 0,
        height: int = 0,
        parent_id: str = "",
        source_refs: str | Iterable[str] = (),
    ) -> Operation:
        """Creates a task that renders images with the model `name`, and charges its points.

        They come from the balance of `account`, or else from the scope's. Raises
        InsufficientCredits if that balance is metered and below the quote.

        If `name` has a price, the task pays that, and may state no other.

        `parent` is the work that starts this, and `parent_id` only the lineage of its images.
        """
        spec = Spec.generation(
            name,
            id=id,
            input=input,
            group=group,
            parent=parent,
            tags=tags,
            policy=policy,
            priority=priority,
            locks=locks,
            account=account,
            image_count=image_count,
            points_per_image=points_per_image,
            estimated_max_points=estimated_max_points,
            isolate=isolate,
            parameters=parameters,
            mime_type=mime_type,
            width=width,
            height=height,
            parent_id=parent_id,
            source_refs=source_refs,
        )
        return self._create(spec)

    def create_batch(self, specs: Iterable[Spec]) -> list[str]:
        """Creates many operations, and returns their ids in order.

        Up to 1,000 specs in 2 MiB are created all or none. More go in several such steps. If one
        is refused, the error's `metadata["created"]` says how many the earlier steps created.
        """
        messages, scope = [], self._caller.scope()
        for place, spec in enumerate(specs):
            if not isinstance(spec, Spec):
                wanted = "Spec.run(), Spec.job() or Spec.generation()"
                raise wrong_type(f"specs[{place}]", spec, wanted)
            messages.append(spec._message)
            scope = narrowed(scope, spec._parent_scope, f"specs[{place}].parent")
        ids: list[str] = []
        for batch in cut(messages, lambda message: message.ByteSize()):
            request = BatchCreateRequest(specs=batch, request_id=new_request_id(), scope=scope)
            try:
                ids += (drive(parents.create(self._caller, rpc.BATCH_CREATE, request))).ids
            except CallError as error:
                error.metadata["created"] = str(len(ids))
                if ids:
                    error.add_note(f"The first {len(ids)} specs were created before this step.")
                raise
        return ids

    def rerun(
        self,
        id: str,
        *,
        from_checkpoint: bool = False,
        parent: Work | None = None,
        budget_usd: Money | None = None,
    ) -> Operation:
        """Creates finished work again under a new id, and returns the new operation.

        With `from_checkpoint`, it starts with the last checkpoint, if there is one. `budget_usd`
        replaces its budget. Without `parent`, it keeps its own if that still takes children.
        Rerunning the same `id` again returns the first rerun, whose `changed` is then False.
        """
        request = RerunRequest(id=id, from_checkpoint=from_checkpoint, request_id=new_request_id())
        request.parent_id = parent_id_of(parent)
        request.budget_usd = to_money(budget_usd, "budget_usd")
        request.scope.CopyFrom(narrowed(self._caller.scope(), scope_of(parent)))
        response = drive(self._caller.call(rpc.RERUN, request))
        return Operation(response.operation, response.changed)

    def _create(self, spec: Spec) -> Operation:
        scope = narrowed(self._caller.scope(), spec._parent_scope)
        request = CreateRequest(spec=spec._message, request_id=new_request_id(), scope=scope)
        return Operation((drive(parents.create(self._caller, rpc.CREATE, request))).operation)
