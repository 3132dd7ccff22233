"""Descriptions of work that is yet to be created."""

from collections.abc import Iterable, Mapping
from typing import Any

from runwatch._models.fields import Model
from runwatch._models.parts import Policy
from runwatch._values import scalars as values
from runwatch._values.arguments import explained
from runwatch._values.empty import optional_text
from runwatch._values.json import optional_json, to_json
from runwatch._values.relatives import Work, parent_id_of, scope_of
from runwatch._values.scalars import Money, Seconds, Several
from runwatch.shared import proto_json
from runwatch.shared.errors import invalid
from runwatch.v1.generation_pb2 import GenerationSpec, Lineage, OutputContract
from runwatch.v1.operation_pb2 import Scope
from runwatch.v1.run_pb2 import ApprovalRequest
from runwatch.v1.worker_service_pb2 import OperationSpec


class Spec(Model[OperationSpec]):
    """One item for `create_batch`, made from the same arguments as a `create_` method takes."""

    def __init__(self, proto: OperationSpec, parent_scope: Scope | None = None) -> None:
        self._message, self._parent_scope = proto, parent_scope

    def __repr__(self) -> str:
        spec = self._message
        return f"Spec.{spec.WhichOneof('kind')}({spec.name!r}, id={spec.id!r})"

    def to_dict(self) -> dict[str, Any]:
        """Returns the spec in the contract's JSON, since it has no attributes of its own."""
        return proto_json.to_dict(self._message)

    @staticmethod
    @explained
    def run(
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
    ) -> "Spec":
        """Describes a run. With `approval_key`, it is queued only once it has been approved."""
        spec = _common(name, id, input, group, parent, tags, policy, priority, locks, account)
        spec.run.SetInParent()
        if approval_key or approval_prompt or approval_timeout is not None:
            timeout = values.to_duration(approval_timeout, "approval_timeout")
            approval = ApprovalRequest(key=approval_key, prompt=approval_prompt, timeout=timeout)
            spec.run.approval.CopyFrom(approval)
        return Spec(spec, scope_of(parent))

    @staticmethod
    @explained
    def job(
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
    ) -> "Spec":
        """Describes a job: a command on a machine that is paid for by the hour."""
        spec = _common(name, id, input, group, parent, tags, policy, priority, locks, account)
        spec.job.SetInParent()
        return Spec(spec, scope_of(parent))

    @staticmethod
    @explained
    def generation(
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
    ) -> "Spec":
        """Describes a task that renders images with the model `name`, paid for in points."""
        if image_count < 1:
            raise invalid("image_count", f"is {image_count}; order at least one image")
        settings = to_json({} if parameters is None else parameters, "parameters")
        if not settings.HasField("struct_value"):
            raise invalid("parameters", "must be a dict, a dataclass or a model")
        contract = OutputContract(mime_type=mime_type, width=width, height=height)
        sources = values.several(source_refs, "source_refs")
        lineage = Lineage(parent_id=parent_id, source_refs=sources)
        order = GenerationSpec(
            image_count=image_count,
            points_per_image=values.to_money(points_per_image, "points_per_image"),
            estimated_max_points=values.to_money(estimated_max_points, "estimated_max_points"),
            isolate=isolate,
            output_contract=contract if contract.ListFields() else None,
            lineage=lineage if lineage.ListFields() else None,
        )
        if settings.struct_value.fields:
            order.parameters.CopyFrom(settings.struct_value)
        spec = _common(name, id, input, group, parent, tags, policy, priority, locks, account)
        spec.generation.CopyFrom(order)
        return Spec(spec, scope_of(parent))


def _common(
    name: str,
    id: str,
    input: Any,
    group: str,
    parent: Work | None,
    tags: Mapping[str, str] | None,
    policy: Policy | None,
    priority: int,
    locks: Several,
    account: str | None,
) -> OperationSpec:
    return OperationSpec(
        id=id,
        name=name,
        group_id=group,
        parent_id=parent_id_of(parent),
        tags=values.to_tags(tags),
        input=optional_json(input, "input"),
        policy=None if policy is None else policy._message,
        priority=priority,
        locks=values.several(locks, "locks"),
        account=optional_text(account, "account"),
    )
