"""A generation task's images. Only the first report about each index counts."""

from runwatch.shared.errors import InvalidField, WrongState
from runwatch.shared.money import read_points
from runwatch.v1 import generation_pb2 as pb
from runwatch.v1 import operation_pb2
from runwatch.v1.update_pb2 import RenewLink
from runwatch_server.common.record_pb2 import Record
from runwatch_server.common.times import SECOND, micros
from runwatch_server.lifecycle import failures, settlement, size, states
from runwatch_server.lifecycle.commands import Signer


def require_ordered(task: pb.Generation, index: int, field: str) -> None:
    if not 0 <= index < task.spec.image_count:
        raise InvalidField(
            f"{field}.index is {index}; this task's are 0 to {task.spec.image_count - 1}",
            field=f"{field}.index",
        )


def deliver(record: Record, reported: pb.Image, now: int, field: str, sign: Signer) -> None:
    operation = record.operation
    task = operation.generation
    price = task.spec.points_per_image
    if reported.points and read_points(reported.points) > read_points(price):
        raise InvalidField(
            f"{field}.points is {reported.points}, more than the {price} quoted for an image",
            field=f"{field}.points",
        )
    if reported.index in settlement.settled_indexes(task):
        return

    image = task.images.add()
    image.CopyFrom(reported)
    default_name = f"{operation.id}.{image.index}"
    image.points = image.points or price
    image.generation_id = image.generation_id or default_name
    image.ref = image.ref or default_name
    image.delivery_status = pb.DELIVERY_STATUS_DELIVERED
    image.receipt = sign(_receipt_claims(operation, image, now))
    _summarise(task)
    _count_settled(record, now, field)


def give_up(record: Record, failed: pb.FailedImage, now: int, field: str) -> None:
    task = record.operation.generation
    if failed.index not in settlement.settled_indexes(task):
        settlement.refund_image(task, failed.index, failed.failure)
        _count_settled(record, now, field)


def renew_link(record: Record, renewal: RenewLink, field: str) -> None:
    task = record.operation.generation
    image = next((image for image in task.images if image.index == renewal.index), None)
    if image is None:
        raise WrongState(f"image {renewal.index} is not ready, so it has no link to renew")
    size_before = record.ByteSize()
    image.url = renewal.url
    image.ClearField("link_expires_at")
    if renewal.HasField("link_expires_at"):
        image.link_expires_at.CopyFrom(renewal.link_expires_at)
    if task.spec.isolate:
        task.isolated_reference.url = image.url
    settlement.write_notice(task)
    # The ending may have taken the record past its limit; a link that is no longer still fits.
    if record.ByteSize() > size_before:
        size.require_room(record, field)


def mark_expired(operation: operation_pb2.Operation, now: int) -> None:
    """`now` is wall time, by which a provider ends its links."""
    task = operation.generation
    for image in task.images:
        if (image.HasField("expires_at") and micros(image.expires_at) <= now) or (
            image.HasField("link_expires_at") and micros(image.link_expires_at) <= now
        ):
            image.expired = True
            image.delivery_status = pb.DELIVERY_STATUS_EXPIRED
    if operation.done and all(image.expired for image in task.images):
        task.delivery_status = pb.DELIVERY_STATUS_EXPIRED


def _count_settled(record: Record, now: int, field: str) -> None:
    task = record.operation.generation
    states.leave_queue(record, now)
    settlement.tally(task)
    size.require_room(record, field)
    if task.image_progress.pending:
        return
    if not task.images:
        retryable = all(image.failure.retryable for image in task.failed_images)
        failure = failures.all_images_failed(retryable=retryable)
        states.end(record, operation_pb2.STATE_FAILED, now, failure)
    elif task.failed_images and record.operation.cancel_requested:
        states.end(record, operation_pb2.STATE_CANCELLED, now)
    else:
        states.end(record, operation_pb2.STATE_SUCCEEDED, now)


def _summarise(task: pb.Generation) -> None:
    first = min(task.images, key=lambda image: image.index)
    task.generation_id = first.generation_id
    if task.spec.isolate:
        task.isolated_reference.CopyFrom(
            pb.IsolatedReference(ref=first.ref, url=first.url, generation_id=first.generation_id)
        )
    settlement.write_notice(task)


def _receipt_claims(
    operation: operation_pb2.Operation, image: pb.Image, now: int
) -> dict[str, str | int]:
    claims: dict[str, str | int] = {
        "iat": now // SECOND,
        "workspace": operation.scope.workspace,
        "environment": operation.scope.environment,
        "task_id": operation.id,
        "index": image.index,
        "generation_id": image.generation_id,
        "points": image.points,
    }
    if image.sha256:
        claims["sha256"] = image.sha256
    return claims
