"""The three tools that read an image task."""

from typing import Annotated, Literal

from pydantic import Field

from runwatch._transport import rpc
from runwatch.mcp import arguments, pages
from runwatch.mcp.tool import FREE, Call, tool
from runwatch.mcp.tools import image_answers
from runwatch.mcp.values import Answer
from runwatch.shared.limits import PAGE_SIZE
from runwatch.v1.status_service_pb2 import WaitImagesRequest

_TaskId = Annotated[str, Field(description="The id that was returned when the task was started.")]


class GetGenerationStatus(arguments.Arguments):
    task_id: _TaskId


@tool(
    "Read an image task in brief",
    image_answers.SUMMARY,
    "Returns an image task in brief, without waiting: processing, completed or failed, the first "
    "ready image's URL and receipt, the credits that remain, and an isolate task's cutout. "
    "`notice` says if images are missing or have expired. For every image and the charges, or to "
    f"cancel, use generation_status; to wait, wait_images. {FREE}",
)
async def get_generation_status(call: Call, asked: GetGenerationStatus) -> Answer:
    task = await call.find("generation", asked.task_id)
    return image_answers.summary(task.proto, call.allowed, await call.shortage(task))


class GenerationStatus(arguments.Arguments):
    taskId: _TaskId
    action: Annotated[Literal["get", "cancel"], arguments.AnyCase] = Field(
        "get", description="get only reads the task; cancel asks it to stop, and then reads it."
    )


@tool(
    "Read or cancel an image task",
    image_answers.FULL,
    "Returns an image task in full, without waiting: each ready image with its `url`, the failed "
    "ones, the points charged and refunded, and timing. The action cancel also asks it to stop: "
    "a queued task ends at once, one under way shows cancelRequested until it has stopped, and "
    "images that were not made are refunded. To wait, use wait_images; for a short answer, "
    f"get_generation_status. {FREE}",
    destructive=True,
)
async def generation_status(call: Call, asked: GenerationStatus) -> Answer:
    task = await call.find("generation", asked.taskId)
    if asked.action == "cancel":
        task = await call.client.cancel(task.id)
    return image_answers.full(task.proto)


class WaitImages(arguments.Arguments):
    taskId: _TaskId
    waitSeconds: int = arguments.wait("for an image that has not been returned yet")
    limit: int = Field(
        100,
        ge=1,
        le=PAGE_SIZE,
        description="The most images, ready or failed, to return. Fewer come if they are long.",
    )
    cursor: str = Field("", description="The previous answer's nextCursor. Leave it out at first.")


@tool(
    "Wait for images",
    image_answers.PAGE,
    "Waits for an image task's next images, and returns those that are ready, each with its "
    "`url`, or have failed, and the points charged so far. Until `complete` is true, call again "
    "with nextCursor as cursor, also after an answer with no images. For the whole task at once, "
    f"or to cancel it, use generation_status. {FREE}",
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
