"""From the contract's messages to what each tool returns."""

from datetime import UTC, datetime, timedelta
from decimal import ROUND_HALF_UP, Decimal
from typing import Any

from google.protobuf.message import Message

from runwatch._snapshots.operation import QUEUE_REASONS, STATES
from runwatch._values import Words, from_json, from_struct
from runwatch.v1 import generation_pb2, status_service_pb2
from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.failure_pb2 import Failure

Answer = dict[str, Any]

_DELIVERY = Words(generation_pb2.DeliveryStatus)
_SETTLEMENT = Words(generation_pb2.SettlementStatus)


def run(operation: pb.Operation) -> Answer:
    answer = {
        "run_id": operation.id,
        "status": STATES.word(operation.state),
        "result": from_json(operation.result),
        "artifacts": [_artifact(artifact) for artifact in operation.artifacts],
        "cost": _dollars(operation.cost_usd),
    }
    if operation.HasField("failure"):
        answer["error"] = _error(operation.failure)
    if operation.state == pb.STATE_AWAITING_APPROVAL:
        pending = operation.run.approvals[-1]
        answer["approval"] = _present(
            key=pending.key,
            prompt=pending.prompt,
            requested_at=_time(pending, "requested_at"),
            expires_at=_time(pending, "expires_at"),
        )
    return answer


def job(operation: pb.Operation) -> Answer:
    detail = operation.job
    held_back = pb.QUEUE_REASON_NO_CAPACITY <= operation.queue_reason <= pb.QUEUE_REASON_VOLUME_BUSY
    return {
        "id": operation.id,
        "status": STATES.word(operation.state),
        "exit_code": detail.exit_code if detail.HasField("exit_code") else None,
        "error": _error(operation.failure),
        "started_at": _time(operation, "started_at"),
        "ended_at": _time(operation, "ended_at"),
        "cost_per_hour": _dollars(detail.cost_per_hour) if detail.cost_per_hour else None,
        "cost_usd": _dollars(operation.cost_usd),
        "attempt": operation.attempt,
        "attempts": [_attempt(attempt) for attempt in operation.attempts],
        "tags": dict(sorted(operation.tags.items())),
        "group_id": operation.group_id or None,
        "queue_reason": QUEUE_REASONS.word(operation.queue_reason) if held_back else None,
        "next_attempt_at": _time(operation, "next_attempt_at"),
        "max_runtime_minutes": _minutes(operation.policy, "max_runtime"),
        "capacity_wait_minutes": _minutes(operation.policy, "capacity_wait"),
    }


def generation_summary(operation: pb.Operation) -> Answer:
    task = operation.generation
    answer: Answer = {"task_id": operation.id, "status": "processing"}
    if operation.state == pb.STATE_SUCCEEDED:
        answer["status"] = "completed"
    elif operation.done:
        answer["status"] = "failed"
        answer["error"] = _error(operation.failure) or "The task was cancelled."
    if task.images:
        first = min(task.images, key=lambda image: image.index)
        answer.update(image_url=first.url, receipt=first.receipt, generation_id=first.generation_id)
    if task.credits_remaining:
        answer["credits_remaining"] = _number(task.credits_remaining)
    if task.HasField("isolated_reference"):
        cutout = task.isolated_reference
        answer["isolatedReference"] = {
            "ref": cutout.ref,
            "url": cutout.url,
            "generation_id": cutout.generation_id,
        }
    return answer


def generation(operation: pb.Operation) -> Answer:
    task, spec = operation.generation, operation.generation.spec
    answer = _present(
        taskId=operation.id,
        status=STATES.word(operation.state),
        deliveryStatus=_DELIVERY.word(task.delivery_status),
        cancelRequested=operation.cancel_requested,
        error=_error(operation.failure),
        failure=_failure(operation.failure) if operation.HasField("failure") else None,
        notice=task.notice or None,
        **_delivery(task),
        timing=_timing(operation),
        generation=_present(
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
        answer["outputContract"] = {
            "mimeType": ordered.mime_type,
            "width": ordered.width,
            "height": ordered.height,
        }
    return answer


def image_page(id: str, page: status_service_pb2.WaitImagesResponse) -> Answer:
    return {
        "taskId": id,
        "status": STATES.word(page.state),
        **_delivery(page),
        "nextCursor": page.next_page_token or None,
        "complete": not page.next_page_token,
    }


def _artifact(artifact: pb.Artifact) -> Answer:
    return _present(
        name=artifact.name,
        url=artifact.url,
        mime_type=artifact.mime_type or None,
        size_bytes=artifact.size_bytes,
        sha256=artifact.sha256 or None,
    )


def _attempt(attempt: pb.Attempt) -> Answer:
    return {
        "number": attempt.number,
        "worker": attempt.worker or None,
        "started_at": _time(attempt, "started_at"),
        "ended_at": _time(attempt, "ended_at"),
        "error": _error(attempt.failure),
        "cost_usd": _dollars(attempt.cost_usd),
    }


def _delivery(task: generation_pb2.Generation | status_service_pb2.WaitImagesResponse) -> Answer:
    progress = task.image_progress
    return {
        "images": [_image(image) for image in sorted(task.images, key=lambda each: each.index)],
        "failedImages": [
            {
                "index": failed.index,
                "error": _error(failed.failure),
                "failure": _failure(failed.failure),
                "settlement": _settlement(failed.settlement),
            }
            for failed in sorted(task.failed_images, key=lambda each: each.index)
        ],
        "imageProgress": {
            "total": progress.total,
            "ready": progress.ready,
            "failed": progress.failed,
            "pending": progress.pending,
        },
        "settlement": _settlement(task.settlement),
    }


def _image(image: generation_pb2.Image) -> Answer:
    return _present(
        index=image.index,
        url=image.url,
        mimeType=image.mime_type or None,
        width=image.width,
        height=image.height,
        revisedPrompt=image.revised_prompt or None,
        deliveryStatus=_DELIVERY.word(image.delivery_status),
        expired=image.expired,
        expiresAt=_time(image, "expires_at"),
        linkExpiresAt=_time(image, "link_expires_at"),
        retainedUntil=_time(image, "retained_until"),
    )


def _settlement(settlement: generation_pb2.Settlement) -> Answer:
    return {
        "status": _SETTLEMENT.word(settlement.status),
        "quotedMaxPoints": _number(settlement.quoted_max_points),
        "estimatedMaxPoints": _number(settlement.estimated_max_points),
        "chargedPoints": _number(settlement.charged_points),
        "refundedPoints": _number(settlement.refunded_points),
        "netChargedPoints": _number(settlement.net_charged_points),
    }


def _timing(operation: pb.Operation) -> Answer:
    created = operation.created_at.ToDatetime(UTC)
    until = operation.ended_at.ToDatetime(UTC) if operation.done else datetime.now(UTC)
    started = operation.started_at.ToDatetime(UTC) if operation.HasField("started_at") else until
    # This machine's clock may be behind the server's.
    queued, running = (max(span, timedelta()) for span in (started - created, until - started))
    return _present(
        createdAt=_time(operation, "created_at"),
        startedAt=_time(operation, "started_at"),
        endedAt=_time(operation, "ended_at"),
        queuedMs=queued // timedelta(milliseconds=1),
        runningMs=running // timedelta(milliseconds=1),
    )


def _failure(failure: Failure) -> Answer:
    return {"code": failure.code, "retryable": failure.retryable, "nextAction": failure.next_action}


def _error(failure: Failure) -> str | None:
    return failure.message or failure.code or None


def _time(message: Message, field: str) -> str | None:
    return getattr(message, field).ToJsonString() if message.HasField(field) else None


def _minutes(policy: Message, field: str) -> float | None:
    if not policy.HasField(field):
        return None
    return _number(getattr(policy, field).ToTimedelta() / timedelta(minutes=1))


def _dollars(amount: str) -> str:
    return str(Decimal(amount or 0).quantize(Decimal("0.000001"), ROUND_HALF_UP))


def _number(amount: str | float) -> float:
    """Points have at most 15 digits, so a float prints them exactly."""
    number = float(amount or 0)
    return int(number) if number.is_integer() else number


def _present(**fields: Any) -> Answer:
    return {name: value for name, value in fields.items() if value is not None}
