"""The three tools that read an image task."""

from typing import Annotated, Literal

from pydantic import Field

from runwatch._transport import rpc
from runwatch.mcp import arguments, pages
from runwatch.mcp.call import Call
from runwatch.mcp.tool import FREE, NO_RETRY, tool
from runwatch.mcp.tools import image_answers
from runwatch.mcp.values import Answer
from runwatch.shared.limits import PAGE_SIZE
from runwatch.v1.status_service_pb2 import WaitImagesRequest

_TaskId = Annotated[str, Field(description="The task's id.")]


class GetGenerationStatus(arguments.Arguments):
    task_id: _TaskId


@tool(
    "Read an image task in brief",
    image_answers.SUMMARY,
    "Returns an image task in brief, without waiting: its status, the first ready image and the "
    "credits that remain. `notice` says if images are missing or expired. For every image, or to "
    f"cancel, use generation_status; to wait, wait_images. {FREE} {NO_RETRY}",
)
async def get_generation_status(call: Call, asked: GetGenerationStatus) -> Answer:
    task = await call.find("generation", asked.task_id)
    return image_answers.summary(task.proto, call.offer, await call.shortage(task))


class GenerationStatus(arguments.Arguments):
    taskId: _TaskId
    action: Annotated[Literal["get", "cancel"], arguments.AnyCase] = Field(
        "get", description="cancel asks it to stop, and then reads it."
    )


@tool(
    "Read or cancel an image task",
    image_answers.FULL,
    "Returns an image task in full, without waiting: ready images with their `url`, failed ones, "
    "points and timing. After a cancel, a task under way shows cancelRequested until it stops, and "
    "unmade images are refunded. To wait, use wait_images; for a short answer, "
    f"get_generation_status. {FREE} {NO_RETRY}",
    destructive=True,
)
async def generation_status(call: Call, asked: GenerationStatus) -> Answer:
    task = await call.find("generation", asked.taskId)
    if asked.action == "cancel":
        await call.require_stoppable(task)
        task = await call.shown(await call.client.cancel(task.id))
    return image_answers.full(task.proto)


class WaitImages(arguments.Arguments):
    taskId: _TaskId
    waitSeconds: int = arguments.wait("for a new image")
    limit: int = Field(100, ge=1, le=PAGE_SIZE, description="The most images to return.")
    cursor: str = Field("", description="The last answer's nextCursor.")


@tool(
    "Wait for images",
    image_answers.PAGE,
    "Waits for a task's next images, ready with their `url` or failed, as generation_status gives "
    "them. Until `complete` is true, call again with nextCursor as cursor, also after an empty "
    f"answer. {FREE} {NO_RETRY}",
    idempotent=False,
)
async def wait_images(call: Call, asked: WaitImages) -> Answer:
    task = await call.find("generation", asked.taskId)
    request = WaitImagesRequest(
        id=task.id, wait_seconds=asked.waitSeconds, page_size=asked.limit, page_token=asked.cursor
    )
    call.progress.show(task)
    with call.progress.waiting(asked.waitSeconds):
        page = image_answers.page(task.id, await call.rpc(rpc.WAIT_IMAGES, request))
    # Only the server can say where a shorter page ends.
    while pages.size(page) > pages.PAGE_BYTES:
        if (count := len(page["images"]) + len(page["failedImages"])) == 1:
            break
        request.page_size = count // 2
        page = image_answers.page(task.id, await call.rpc(rpc.WAIT_IMAGES, request))
    return page
