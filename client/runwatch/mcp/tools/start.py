"""The four tools that start work, once for each idempotency key.

The key gives both the operation's id and the request_id. The id holds for every token and for as
long as the operation is kept; the request_id holds for a day even if the operation is deleted.
"""

import hashlib
from typing import Annotated, Any

from pydantic import Field

from runwatch import IdTaken, NotFound, Operation, Policy, RequestIdReused, Spec
from runwatch._transport import rpc
from runwatch.mcp import arguments, summaries
from runwatch.mcp import schemas as s
from runwatch.mcp.tool import Call, tool
from runwatch.mcp.tools import runs
from runwatch.mcp.values import Answer
from runwatch.shared.limits import LONGEST_SECONDS
from runwatch.v1.worker_service_pb2 import BatchCreateRequest

_ONCE = (
    "This costs money, so start only what the user asked for. Calling again with the same "
    "idempotency_key and arguments returns the same work and costs nothing more, so do that "
    "whenever you are unsure whether a call went through."
)
_MOST_TASKS = 100
_Minutes = Annotated[float, Field(gt=0, le=LONGEST_SECONDS // 60)]
_Pixels = Annotated[int, Field(ge=0, lt=2**31)]


class _Start(arguments.Arguments):
    idempotency_key: str = Field(
        min_length=1,
        max_length=256,
        description="Names this one order. Make up a unique one, such as a UUID, for new work, "
        "and pass the same one when you repeat the call.",
    )
    group_id: str = Field("", description="The group that it joins, whose limits then apply.")
    parent_id: arguments.Selector = Field(
        None, description="The unfinished work that it is part of, whose cancel and budget apply."
    )
    tags: dict[str, str] = Field({}, description="Labels by which to list it and add up its cost.")
    account: arguments.Selector = Field(
        None, description="The customer whose work it is, and who pays for it."
    )

    @property
    def id(self) -> str:
        return f"mcp_{hashlib.sha256(self.idempotency_key.encode()).hexdigest()[:24]}"

    def labels(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "group": self.group_id,
            "parent": self.parent_id,
            "tags": self.tags,
            "account": self.account,
        }


class _Work(_Start):
    name: str = Field(min_length=1, description="What is to be run. Workers take work by name.")
    input: arguments.JsonObject | None = Field(None, description="Its arguments.")
    budget_usd: arguments.Dollars | None = Field(
        None,
        description="It is stopped once it and all below it have cost this many US dollars, "
        'such as "2.50".',
    )
    max_runtime_minutes: _Minutes | None = Field(
        None, description="It is stopped once an attempt has run for this long."
    )
    stall_timeout_minutes: _Minutes | None = Field(
        None, description="An attempt fails once it has reported and printed nothing for this long."
    )
    max_attempts: int = Field(1, ge=1, le=100, description="1 means no retries. Each is paid for.")

    def policy(self, capacity_wait_minutes: float | None = None) -> Policy:
        return Policy(
            max_attempts=self.max_attempts,
            budget_usd=self.budget_usd,
            max_runtime=self.max_runtime_minutes and self.max_runtime_minutes * 60,
            stall_timeout=self.stall_timeout_minutes and self.stall_timeout_minutes * 60,
            capacity_wait=capacity_wait_minutes and capacity_wait_minutes * 60,
        )


class RunTool(_Work):
    wait_seconds: int = arguments.wait("for the run to end or to need an approval")


@tool(
    "Run a tool",
    runs.RUN,
    "Starts a run of the tool `name`, waits for it, and answers as get_run does. If it is still "
    "queued or running when the wait is up, go on with get_run. For a command on a machine that is "
    f"paid for by the hour, use submit_job. {_ONCE}",
    needs="submit",
)
async def run_tool(call: Call, asked: RunTool) -> Answer:
    spec = Spec.run(asked.name, input=asked.input, policy=asked.policy(), **asked.labels())
    run = await runs.wait(call, await _create(call, asked, spec), asked.wait_seconds)
    return await runs.short(call, run)


class SubmitJob(_Work):
    capacity_wait_minutes: _Minutes | None = Field(
        None, description="It fails if it finds no machine for this long."
    )
    priority: int = Field(0, ge=-100, le=100, description="-100 to 100; higher starts first.")
    locks: arguments.Names = Field([], description="No two jobs that share a lock run at once.")


@tool(
    "Submit a job",
    summaries.OPERATION,
    "Queues a job, which is a command on a machine that is paid for by the hour, and returns its "
    "id at once. Give budget_usd or max_runtime_minutes to bound its cost. Follow it with get_job "
    f"and get_job_logs. {_ONCE}",
    needs="submit",
)
async def submit_job(call: Call, asked: SubmitJob) -> Answer:
    spec = Spec.job(
        asked.name,
        input=asked.input,
        policy=asked.policy(asked.capacity_wait_minutes),
        priority=asked.priority,
        locks=asked.locks,
        **asked.labels(),
    )
    job = await _create(call, asked, spec)
    return summaries.operation(job.proto, call.allowed, await call.shortage(job))


class _Order(arguments.Arguments):
    model: str = Field(min_length=1, description="The model's name. Workers take tasks by it.")
    prompt: str = Field(min_length=1, description="What the images are to show.")
    image_count: int = Field(1, ge=1, le=100, description="How many images, 1 to 100.")
    points_per_image: arguments.Points = Field(
        "0", description="The most credit points that one image may cost: the model's price."
    )
    width: _Pixels = Field(0, description="In pixels. Left out: the model's choice.")
    height: _Pixels = Field(0, description="In pixels. Left out: the model's choice.")
    mime_type: str = Field("", description="Such as image/png. Left out: the model's choice.")
    parameters: arguments.JsonObject = Field({}, description="The model's own, such as a seed.")
    source_refs: arguments.Names = Field([], description="The refs of images to work from.")
    isolate: bool = Field(False, description="true cuts one item out of a reference image.")

    def spec(self, **labels: Any) -> Spec:
        order = {name: getattr(self, name) for name in _Order.model_fields}
        return Spec.generation(
            order.pop("model"), input={"prompt": order.pop("prompt")}, **order, **labels
        )


class GenerateImage(_Start, _Order):
    pass


@tool(
    "Generate images",
    summaries.OPERATION,
    "Orders images of one prompt, and returns the task's id at once. Its points are charged now, "
    "and refunded for images that are not made. Get the images with wait_images. For several "
    f"prompts, use batch_generate. {_ONCE}",
    needs="submit",
)
async def generate_image(call: Call, asked: GenerateImage) -> Answer:
    task = await _create(call, asked, asked.spec(**asked.labels()))
    return summaries.operation(task.proto, call.allowed, await call.shortage(task))


class BatchGenerate(_Start):
    tasks: list[_Order] = Field(
        min_length=1, max_length=_MOST_TASKS, description="One for each prompt, at most 100."
    )

    @classmethod
    def input_schema(cls) -> s.Schema:
        # Several hosts do not follow a $ref.
        schema = super().input_schema()
        del schema["$defs"]
        schema["properties"]["tasks"]["items"] = _Order.input_schema()
        return schema


@tool(
    "Generate images of several prompts",
    s.record({"task_ids": s.array(s.TEXT), "group": summaries.GROUP}),
    "Orders several image tasks as generate_image does, all or none, and returns their ids in "
    "order. They join group_id, or else a new group. Wait for all with get_job_group, and get each "
    f"task's images with wait_images. {_ONCE}",
    needs="submit",
)
async def batch_generate(call: Call, asked: BatchGenerate) -> Answer:
    group = asked.group_id or f"{asked.id}-batch"
    # With its size in each spec, a longer batch cannot pass for a repeat with some tasks added.
    tags = asked.tags | {"mcp_batch_size": str(len(asked.tasks))}
    ids = [asked.id, *(f"{asked.id}-{place}" for place in range(1, len(asked.tasks)))]
    specs = [
        task.spec(**asked.labels() | {"id": id, "group": group, "tags": tags})
        for id, task in zip(ids, asked.tasks, strict=True)
    ]
    await _create(call, asked, *specs)
    return {"task_ids": ids, "group": summaries.group((await call.client.group(group)).proto)}


async def _create(call: Call, asked: _Start, *specs: Spec) -> Operation:
    """Creates all the specs or none, and returns the first one's operation as it is now."""
    request = BatchCreateRequest(specs=[spec.proto for spec in specs], request_id=asked.id)
    try:
        await call.rpc(rpc.BATCH_CREATE, request)
        return await call.client.get(asked.id)
    except (IdTaken, RequestIdReused):
        raise RequestIdReused(
            f"this idempotency_key has already started {asked.id}, with other arguments"
        ) from None
    except NotFound as refusal:
        if refusal.field.endswith("parent_id"):
            raise
        raise NotFound(
            f"this idempotency_key has already started {asked.id}, which has been deleted since"
        ) from None
