"""The four tools that start work."""

from collections.abc import Set
from decimal import Decimal
from typing import Annotated, Any

from pydantic import Field

from runwatch import Policy, Spec
from runwatch.mcp import arguments, summaries
from runwatch.mcp import schemas as s
from runwatch.mcp.call import Call
from runwatch.mcp.tool import tool
from runwatch.mcp.tools import jobs, orders, prices, runs
from runwatch.mcp.values import Answer
from runwatch.shared.limits import LONGEST_SECONDS

_ONCE = (
    "This costs money, so start only what the user asked for. If unsure whether a call went "
    "through, repeat it with the same idempotency_key, which never pays twice."
)
_MOST_TASKS = 100
_Minutes = Annotated[float, Field(gt=0, le=LONGEST_SECONDS // 60)]
_Pixels = Annotated[int, Field(ge=0, lt=2**31)]


class _Work(orders.Start):
    name: str = Field(min_length=1, description="What to run, as workers know it.")
    input: arguments.JsonObject | None = Field(None, description="Its arguments.")
    budget_usd: arguments.Dollars | None = Field(
        None, description='The most that it and all below it may cost, such as "2.50".'
    )
    max_runtime_minutes: _Minutes | None = Field(None, description="The limit for one attempt.")
    stall_timeout_minutes: _Minutes | None = Field(
        None, description="An attempt fails after so long a silence."
    )
    max_attempts: int = Field(1, ge=1, le=100, description="Each is paid for.")

    def policy(self, capacity_wait_minutes: float | None = None) -> Policy:
        return Policy(
            max_attempts=self.max_attempts,
            budget_usd=self.budget_usd,
            max_runtime=self.max_runtime_minutes and self.max_runtime_minutes * 60,
            stall_timeout=self.stall_timeout_minutes and self.stall_timeout_minutes * 60,
            capacity_wait=capacity_wait_minutes and capacity_wait_minutes * 60,
        )


class RunTool(_Work):
    wait_seconds: int = arguments.wait("for its end or an approval")


@tool(
    "Run a tool",
    s.outline(runs.RUN),
    "Starts a run of the tool `name`, waits, and answers as get_run does. If it has not ended, go "
    f"on with get_run. For a command on a machine, use submit_job. {_ONCE}",
    destructive=True,
)
async def run_tool(call: Call, asked: RunTool) -> Answer:
    order = await orders.prepare(call, asked)
    await prices.require_none(call, order, asked.name)
    spec = Spec.run(
        asked.name, id=order.id, input=asked.input, policy=asked.policy(), **order.labels
    )
    run = await runs.wait(call, await order.create(call, spec), asked.wait_seconds)
    return await runs.short(call, run)


class SubmitJob(_Work):
    capacity_wait_minutes: _Minutes | None = Field(
        None, description="It fails after so long with no machine."
    )
    priority: int = Field(0, ge=-100, le=100, description="Higher starts first.")
    locks: arguments.Names = Field([], description="Jobs that share one never run at once.")


@tool(
    "Submit a job",
    summaries.OPERATION,
    "Queues a command for a machine that is paid by the hour, and returns its id at once. Bound "
    f"its cost with budget_usd or max_runtime_minutes. Follow it with get_job. {_ONCE}",
    destructive=True,
)
async def submit_job(call: Call, asked: SubmitJob) -> Answer:
    order = await orders.prepare(call, asked)
    await prices.require_none(call, order, asked.name)
    spec = Spec.job(
        asked.name,
        id=order.id,
        input=asked.input,
        policy=asked.policy(asked.capacity_wait_minutes),
        priority=asked.priority,
        locks=asked.locks,
        **order.labels,
    )
    job = await order.create(call, spec)
    return summaries.operation(job.proto, call.offer, await call.shortage(job))


class _Task(arguments.Arguments):
    model: str = Field(min_length=1, description="The model's name.")
    prompt: str = Field(min_length=1, description="What to show.")
    image_count: int = Field(1, ge=1, le=100, description="How many.")
    width: _Pixels = Field(0, description="In pixels; 0 leaves it open.")
    height: _Pixels = Field(0, description="In pixels; 0 leaves it open.")
    mime_type: str = Field("", description="Such as image/png.")
    parameters: arguments.JsonObject = Field({}, description="The model's own, such as a seed.")
    source_refs: arguments.Names = Field([], description="Images to work from.")
    isolate: bool = Field(False, description="Cut one item out of a source image.")

    def spec(self, id: str, price: Decimal, labels: dict[str, Any]) -> Spec:
        task = {name: getattr(self, name) for name in _Task.model_fields}
        model, input = task.pop("model"), {"prompt": task.pop("prompt")}
        return Spec.generation(model, id=id, input=input, points_per_image=price, **task, **labels)


class GenerateImage(orders.Start, _Task):
    pass


@tool(
    "Generate images",
    summaries.OPERATION,
    "Orders images of one prompt, and returns the task's id at once. The price from list_prices is "
    "charged now, and refunded for images that are not made. Get them with wait_images. For "
    f"several prompts, use batch_generate. {_ONCE}",
    destructive=True,
)
async def generate_image(call: Call, asked: GenerateImage) -> Answer:
    order = await orders.prepare(call, asked)
    price = await prices.for_tasks(call, order, {order.id: asked.model})
    task = await order.create(call, asked.spec(order.id, price[order.id], order.labels))
    return summaries.operation(task.proto, call.offer, await call.shortage(task))


class BatchGenerate(orders.Start):
    tasks: list[_Task] = Field(
        min_length=1, max_length=_MOST_TASKS, description="One for each prompt."
    )

    @classmethod
    def input_schema(cls, withheld: Set[str] = frozenset()) -> s.Schema:
        # Several hosts do not follow a $ref.
        schema = super().input_schema(withheld)
        del schema["$defs"]
        schema["properties"]["tasks"]["items"] = _Task.input_schema()
        return schema


@tool(
    "Generate images of several prompts",
    s.record({"task_ids": s.array(s.TEXT), "group": s.OBJECT}),
    "Orders several tasks as generate_image does, all or none, in group_id or a new group, and "
    f"returns their ids in order. Wait for all with get_job_group. {_ONCE}",
    destructive=True,
)
async def batch_generate(call: Call, asked: BatchGenerate) -> Answer:
    order = await orders.prepare(call, asked)
    labels = order.labels | {
        "group": order.labels["group"] or f"{order.id}-batch",
        # With its size in each spec, a longer batch cannot pass for a repeat with some tasks added.
        "tags": asked.tags | {"mcp_batch_size": str(len(asked.tasks))},
    }
    ids = [order.id, *(f"{order.id}-{place}" for place in range(1, len(asked.tasks)))]
    tasks = dict(zip(ids, asked.tasks, strict=True))
    price = await prices.for_tasks(call, order, {id: task.model for id, task in tasks.items()})
    first = await order.create(
        call, *(task.spec(id, price[id], labels) for id, task in tasks.items())
    )
    return {"task_ids": ids, "group": await jobs.group(call, first.group_id)}
