"""A generation task's points: the quote is charged first, and each image is settled once."""

from runwatch.shared.money import read_points, write_points
from runwatch.v1 import generation_pb2 as pb
from runwatch.v1.failure_pb2 import Failure
from runwatch_server.lifecycle import failures


def open_order(task: pb.Generation, spec: pb.GenerationSpec) -> None:
    task.spec.CopyFrom(spec)
    task.delivery_status = pb.DELIVERY_STATUS_PENDING
    tally(task)


def close_order(task: pb.Generation) -> None:
    """Refunds what is still pending, and gives the final statuses."""
    settled = settled_indexes(task)
    for index in range(task.spec.image_count):
        if index not in settled:
            refund_image(task, index, failures.NOT_MADE)
    tally(task)
    task.settlement.status = _final_status(task.settlement)
    if not task.images:
        task.delivery_status = pb.DELIVERY_STATUS_UNDELIVERED
    elif task.failed_images:
        task.delivery_status = pb.DELIVERY_STATUS_PARTIAL
        write_notice(task)
    else:
        task.delivery_status = pb.DELIVERY_STATUS_DELIVERED


def refund_image(task: pb.Generation, index: int, failure: Failure) -> None:
    price = read_points(task.spec.points_per_image)
    books = task.failed_images.add(index=index, failure=failure).settlement
    _write(books, charged=price, refunded=price, estimate=task.spec.points_per_image)
    books.status = _final_status(books)


def tally(task: pb.Generation) -> None:
    """Derives the counts and the settlement from the images, so nothing is refunded twice."""
    spec, progress = task.spec, task.image_progress
    progress.total = spec.image_count
    progress.ready = len(task.images)
    progress.failed = len(task.failed_images)
    progress.pending = progress.total - progress.ready - progress.failed
    price = read_points(spec.points_per_image)
    quote = price * spec.image_count
    kept = price * progress.pending + sum(read_points(image.points) for image in task.images)
    _write(
        task.settlement, charged=quote, refunded=quote - kept, estimate=spec.estimated_max_points
    )
    task.settlement.status = pb.SETTLEMENT_STATUS_PENDING


def settled_indexes(task: pb.Generation) -> set[int]:
    return {image.index for image in task.images} | {image.index for image in task.failed_images}


def net_points(task: pb.Generation) -> int:
    return read_points(task.settlement.net_charged_points)


def kept_points(task: pb.Generation) -> int:
    """The net charge, less later refunds."""
    return net_points(task) - read_points(task.settlement.refunded_later_points or "0")


def _write(books: pb.Settlement, *, charged: int, refunded: int, estimate: str) -> None:
    books.quoted_max_points = books.charged_points = write_points(charged)
    books.estimated_max_points = estimate
    books.refunded_points = write_points(refunded)
    books.net_charged_points = write_points(charged - refunded)


def _final_status(books: pb.Settlement) -> pb.SettlementStatus.ValueType:
    if not read_points(books.refunded_points):
        return pb.SETTLEMENT_STATUS_CHARGED
    if read_points(books.net_charged_points):
        return pb.SETTLEMENT_STATUS_PARTIALLY_REFUNDED
    return pb.SETTLEMENT_STATUS_REFUNDED


def write_notice(task: pb.Generation) -> None:
    """Tells the task's caller about images that are not quite what was ordered."""
    remarks, contract = [], task.spec.output_contract
    if task.delivery_status == pb.DELIVERY_STATUS_PARTIAL:
        remarks.append(f"Only {len(task.images)} of {task.spec.image_count} images were delivered.")
    if differing := _indexes([image for image in task.images if _differs(image, contract)]):
        remarks.append(f"The type or size differs from the output contract in image {differing}.")
    if unlinked := _indexes([image for image in task.images if not image.url.strip()]):
        remarks.append(f"No URL was reported for image {unlinked}, which is charged all the same.")
    task.notice = " ".join(remarks)


def _indexes(images: list[pb.Image]) -> str:
    return ", ".join(map(str, sorted(image.index for image in images)))


def _differs(image: pb.Image, contract: pb.OutputContract) -> bool:
    pairs = (
        (image.mime_type.strip().lower(), contract.mime_type.strip().lower()),
        (image.width, contract.width),
        (image.height, contract.height),
    )
    return any(made and ordered and made != ordered for made, ordered in pairs)
