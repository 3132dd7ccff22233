"""The answers about an image task, and their schemas."""

from datetime import UTC, datetime, timedelta

from runwatch._frontend.shortages import Shortage
from runwatch.mcp import hints, values
from runwatch.mcp import schemas as s
from runwatch.mcp.offer import Offer
from runwatch.mcp.pages import clip
from runwatch.mcp.values import Answer, present
from runwatch.shared.enums import DELIVERY_STATUSES, SETTLEMENT_STATUSES, STATES
from runwatch.shared.proto_json import from_struct
from runwatch.v1 import generation_pb2
from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.failure_pb2 import Failure
from runwatch.v1.status_service_pb2 import WaitImagesResponse

# The published schema requires a nextAction, and a worker need not give one.
_MAY_PASS = "Tell the user. A new task may succeed, but would be charged anew, so ask first."
_WILL_REPEAT = "Tell the user. The same request would probably fail again, so do not repeat it."

_IMAGE_PROGRESS = s.record(dict.fromkeys(("total", "ready", "failed", "pending"), s.INTEGER))
_CUTOUT = s.record({"ref": s.TEXT, "url": s.TEXT, "generation_id": s.TEXT})
SUMMARY = s.record(
    {
        "task_id": s.TEXT,
        "status": s.choice("processing", "completed", "failed"),
        "delivery_status": s.choice(*DELIVERY_STATUSES),
        "image_progress": s.OBJECT,
    },
    error=s.TEXT,
    error_code=s.TEXT,
    notice=s.TEXT,
    image_url=s.TEXT,
    image_expired=s.BOOLEAN,
    receipt=s.TEXT,
    generation_id=s.TEXT,
    credits_remaining=s.POINTS,
    isolatedReference=_CUTOUT,
    **s.PLACE_IN_TREE,
    account_limit=s.ACCOUNT_LIMIT,
    worker_shortage=s.TEXT,
    hint=s.TEXT,
)

_FAILURE = s.record({"code": s.TEXT, "retryable": s.BOOLEAN, "nextAction": s.TEXT})
_SETTLEMENT = s.record(
    {"status": s.TEXT},
    quotedMaxPoints=s.POINTS,
    estimatedMaxPoints=s.POINTS,
    chargedPoints=s.POINTS,
    refundedPoints=s.POINTS,
    netChargedPoints=s.POINTS,
)
_IMAGE = s.record(
    {"index": s.INTEGER},
    mimeType=s.TEXT,
    width=s.INTEGER,
    height=s.INTEGER,
    revisedPrompt=s.TEXT,
    deliveryStatus=s.TEXT,
    expired=s.BOOLEAN,
    expiresAt=s.TEXT,
    linkExpiresAt=s.TEXT,
    retainedUntil=s.TEXT,
)
_FAILED_IMAGE = s.record(
    {"index": s.INTEGER, "error": s.TEXT}, failure=_FAILURE, settlement=_SETTLEMENT
)
FULL = s.record(
    {"taskId": s.TEXT, "status": s.TEXT},
    images=s.array(_IMAGE),
    failedImages=s.array(_FAILED_IMAGE),
    imageProgress=_IMAGE_PROGRESS,
    settlement=_SETTLEMENT,
    deliveryStatus=s.TEXT,
    cancelRequested=s.BOOLEAN,
    error=s.TEXT,
    failure=_FAILURE,
    notice=s.TEXT,
    timing=s.OBJECT,
    generation=s.OBJECT,
    lineage=s.OBJECT,
    outputContract=s.OBJECT,
)
PAGE = s.record(
    {
        "taskId": s.TEXT,
        "status": s.TEXT,
        # These four are as in FULL, whose published schema spells them out.
        "images": s.array(s.OBJECT),
        "failedImages": s.array(s.OBJECT),
        "imageProgress": s.OBJECT,
        "settlement": s.OBJECT,
        "nextCursor": s.or_null(s.TEXT),
        "complete": s.BOOLEAN,
    }
)


def summary(operation: pb.Operation, offer: Offer, shortage: Shortage | None) -> Answer:
    task = operation.generation
    answer: Answer = {
        "task_id": operation.id,
        "status": "processing",
        "delivery_status": DELIVERY_STATUSES.word(task.delivery_status),
        "image_progress": _copied(task.image_progress, _IMAGE_PROGRESS),
    }
    notice, hint = _notice(task), hints.for_operation(operation, offer, shortage)
    if operation.state == pb.STATE_SUCCEEDED:
        answer["status"] = "completed"
        if notice and not hint:
            hint = "Tell the user the notice. Call generation_status for every image."
    elif operation.done:
        answer |= {"status": "failed", **_cause(operation)}
    if task.images:
        first = min(task.images, key=lambda image: image.index)
        answer.update(
            image_url=first.url,
            image_expired=first.expired,
            receipt=first.receipt,
            generation_id=first.generation_id,
        )
    if task.credits_remaining:
        answer["credits_remaining"] = values.number(task.credits_remaining)
    if task.HasField("isolated_reference"):
        answer["isolatedReference"] = _copied(task.isolated_reference, _CUTOUT)
    return answer | present(
        notice=notice,
        **values.place_in_tree(operation),
        account_limit=values.account_limit(operation),
        worker_shortage=values.worker_shortage(shortage),
        hint=hint,
    )


def _cause(operation: pb.Operation) -> Answer:
    error = values.error(operation.failure) or "The task was cancelled."
    code = operation.failure.code or None
    if code == "all_images_failed" and (failed := operation.generation.failed_images):
        error = f"{error} {_first_failure(operation.generation)}"
        if len({image.failure.code for image in failed}) == 1:
            code = failed[0].failure.code
    return present(error=error, error_code=code)


def _first_failure(task: generation_pb2.Generation) -> str:
    first = min(task.failed_images, key=lambda image: image.index)
    return f"Image {first.index} failed: {clip(values.error(first.failure))}"


def _notice(task: generation_pb2.Generation) -> str | None:
    remarks = [task.notice]
    if expired := sorted(image.index for image in task.images if image.expired):
        remarks.append(f"The link has expired for image {', '.join(map(str, expired))}.")
    if task.images and task.failed_images:
        remarks.append(_first_failure(task))
    return " ".join(filter(None, remarks)) or None


def full(operation: pb.Operation) -> Answer:
    task, spec = operation.generation, operation.generation.spec
    answer = present(
        taskId=operation.id,
        status=STATES.word(operation.state),
        deliveryStatus=DELIVERY_STATUSES.word(task.delivery_status),
        cancelRequested=operation.cancel_requested,
        error=values.error(operation.failure),
        failure=_failure(operation.failure) if operation.HasField("failure") else None,
        notice=task.notice or None,
        **_delivery(task),
        timing=_timing(operation),
        generation=present(
            id=task.generation_id or None,
            model=operation.name,
            imageCount=spec.image_count,
            parameters=from_struct(spec.parameters),
        ),
    )
    if spec.HasField("lineage"):
        lineage = spec.lineage
        answer["lineage"] = {"parentId": lineage.parent_id, "sourceRefs": list(lineage.source_refs)}
    if spec.HasField("output_contract"):
        ordered = spec.output_contract
        answer["outputContract"] = present(
            mimeType=ordered.mime_type, width=ordered.width or None, height=ordered.height or None
        )
    return answer


def page(id: str, response: WaitImagesResponse) -> Answer:
    return {
        "taskId": id,
        "status": STATES.word(response.state),
        **_delivery(response),
        "nextCursor": response.next_page_token or None,
        "complete": not response.next_page_token,
    }


def _delivery(task: generation_pb2.Generation | WaitImagesResponse) -> Answer:
    return {
        "images": [_image(image) for image in sorted(task.images, key=lambda each: each.index)],
        "failedImages": [
            {
                "index": failed.index,
                "error": values.error(failed.failure),
                "failure": _failure(failed.failure),
                "settlement": _settlement(failed.settlement),
            }
            for failed in sorted(task.failed_images, key=lambda each: each.index)
        ],
        "imageProgress": _copied(task.image_progress, _IMAGE_PROGRESS),
        "settlement": _settlement(task.settlement),
    }


def _copied(message: object, schema: s.Schema) -> Answer:
    """Returns a part whose names and values are those of the message."""
    return {name: getattr(message, name) for name in schema["required"]}


def _image(image: generation_pb2.Image) -> Answer:
    return present(
        index=image.index,
        url=image.url,
        mimeType=image.mime_type or None,
        width=image.width or None,
        height=image.height or None,
        revisedPrompt=image.revised_prompt or None,
        deliveryStatus=DELIVERY_STATUSES.word(image.delivery_status),
        expired=image.expired,
        expiresAt=values.time(image, "expires_at"),
        linkExpiresAt=values.time(image, "link_expires_at"),
        retainedUntil=values.time(image, "retained_until"),
    )


def _settlement(settlement: generation_pb2.Settlement) -> Answer:
    return {
        "status": SETTLEMENT_STATUSES.word(settlement.status),
        "quotedMaxPoints": values.number(settlement.quoted_max_points),
        "estimatedMaxPoints": values.number(settlement.estimated_max_points),
        "chargedPoints": values.number(settlement.charged_points),
        "refundedPoints": values.number(settlement.refunded_points),
        "netChargedPoints": values.number(settlement.net_charged_points),
    }


def _timing(operation: pb.Operation) -> Answer:
    created = operation.created_at.ToDatetime(UTC)
    until = operation.ended_at.ToDatetime(UTC) if operation.done else datetime.now(UTC)
    started = operation.started_at.ToDatetime(UTC) if operation.HasField("started_at") else until
    stepped = sum((one.clock_step.ToTimedelta() for one in operation.attempts), timedelta())
    # This machine's clock may be behind the server's, which may also have been stepped back.
    spans = (started - created, until - started - stepped)
    queued, running = (max(span, timedelta()) for span in spans)
    return present(
        createdAt=values.time(operation, "created_at"),
        startedAt=values.time(operation, "started_at"),
        endedAt=values.time(operation, "ended_at"),
        queuedMs=queued // timedelta(milliseconds=1),
        runningMs=running // timedelta(milliseconds=1),
    )


def _failure(failure: Failure) -> Answer:
    return {
        "code": failure.code,
        "retryable": failure.retryable,
        "nextAction": failure.next_action or (_MAY_PASS if failure.retryable else _WILL_REPEAT),
    }
