"""The five tools: what agents are told about each, and the calls that it makes."""

from collections.abc import Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from mcp import types

from runwatch._client import AsyncClient
from runwatch._errors import NotFound
from runwatch._snapshots.operation import Kind, Operation
from runwatch.mcp import answers, arguments, schemas
from runwatch.mcp.answers import Answer
from runwatch.mcp.progress import Progress
from runwatch.v1.status_service_pb2 import WaitImagesRequest

_Handler = Callable[[AsyncClient, Any, Progress], Awaitable[Answer]]

_COMMON = (
    "Reading is free, and never starts, retries or charges for anything. Cancelled work is no "
    "permission to start it again: a new try is paid for, so ask the user first."
)
_READERS = {"run": "get_run", "job": "get_job", "generation": "generation_status"}


@dataclass(frozen=True)
class Tool:
    listing: types.Tool
    takes: type[arguments.Arguments]
    handle: _Handler


TOOLS: dict[str, Tool] = {}


def _tool(
    takes: type[arguments.Arguments],
    gives: schemas.Schema,
    description: str,
    *,
    destructive: bool = False,
    idempotent: bool = True,
) -> Callable[[_Handler], _Handler]:
    def offer(handle: _Handler) -> _Handler:
        listing = types.Tool(
            name=handle.__name__,
            description=f"{description} {_COMMON}",
            input_schema=takes.model_json_schema(),
            output_schema=gives,
            annotations=types.ToolAnnotations(
                read_only_hint=not destructive,
                destructive_hint=destructive,
                idempotent_hint=idempotent,
            ),
        )
        TOOLS[listing.name] = Tool(listing, takes, handle)
        return handle

    return offer


@_tool(
    arguments.GetRun,
    schemas.RUN,
    "Waits for a run, and returns its status, result, artifacts and cost in US dollars, with "
    "`error` if it failed. If it is still queued or running when the wait is up, call again. "
    "It returns at once while the status is awaiting_approval: show the user `approval`, which "
    "this tool cannot grant. For a job use get_job, and for images generation_status.",
)
async def get_run(client: AsyncClient, asked: arguments.GetRun, progress: Progress) -> Answer:
    run = await _find(client, "run", asked.run_id)
    if asked.wait_seconds and _under_way(run):
        changes = client.watch(ids=run.id, until_done=True, timeout=asked.wait_seconds)
        with progress.waiting(run, asked.wait_seconds):
            async with aclosing(changes):
                async for change in changes:
                    run = change.operation
                    if not _under_way(run):
                        break
                    progress.show(run)
    return answers.run(run.proto)


@_tool(
    arguments.GetJob,
    schemas.JOB,
    "Returns a job as it is now, without waiting: its status, exit code, attempts, limits, why "
    "it is queued, and its cost so far in US dollars. What does not apply is null. For a run use "
    "get_run, and for images generation_status.",
)
async def get_job(client: AsyncClient, asked: arguments.GetJob, _: Progress) -> Answer:
    there = client.with_options(
        workspace=asked.workspace or None, environment=asked.environment or None
    )
    return answers.job((await _find(there, "job", asked.id)).proto)


@_tool(
    arguments.GetGenerationStatus,
    schemas.GENERATION_SUMMARY,
    "Returns an image task in brief, without waiting: processing, completed or failed, the first "
    "ready image's URL and receipt, the credits that remain, and an isolate task's cutout. For "
    "every image and the charges, or to cancel, use generation_status; to wait, wait_images.",
)
async def get_generation_status(
    client: AsyncClient, asked: arguments.GetGenerationStatus, _: Progress
) -> Answer:
    return answers.generation_summary((await _find(client, "generation", asked.task_id)).proto)


@_tool(
    arguments.GenerationStatus,
    schemas.GENERATION,
    "Returns an image task in full, without waiting: each ready image with its `url`, the failed "
    "ones, the points charged and refunded, and timing. The action cancel also asks it to stop: "
    "a queued task ends at once, one under way shows cancelRequested until it has stopped, and "
    "images that were not made are refunded. To wait, use wait_images; for a short answer, "
    "get_generation_status.",
    destructive=True,
)
async def generation_status(
    client: AsyncClient, asked: arguments.GenerationStatus, _: Progress
) -> Answer:
    task = await _find(client, "generation", asked.taskId)
    if asked.action == "cancel":
        task = await client.cancel(task.id)
    return answers.generation(task.proto)


@_tool(
    arguments.WaitImages,
    schemas.IMAGE_PAGE,
    "Waits for an image task's next images, and returns those that are ready, each with its "
    "`url`, or have failed, and the points charged so far. Until `complete` is true, call again "
    "with nextCursor as cursor, also after an answer with no images. For the whole task at once, "
    "or to cancel it, use generation_status.",
    idempotent=False,
)
async def wait_images(
    client: AsyncClient, asked: arguments.WaitImages, progress: Progress
) -> Answer:
    task = await _find(client, "generation", asked.taskId)
    request = WaitImagesRequest(
        id=task.id,
        wait_seconds=asked.waitSeconds,
        page_size=asked.limit,
        page_token=asked.cursor,
        scope=task.scope.proto,
    )
    with progress.waiting(task, asked.waitSeconds):
        return answers.image_page(task.id, await client._call("WaitImages", request))


async def _find(client: AsyncClient, kind: Kind, id: str) -> Operation:
    found = await client.get(id)
    if found.kind != kind:
        sibling = f", which {_READERS[found.kind]} reads" if found.kind in _READERS else ""
        raise NotFound(f"there is no {kind} {id}; that is the id of a {found.kind}{sibling}")
    return found


def _under_way(run: Operation) -> bool:
    return not run.done and run.state != "awaiting_approval"
