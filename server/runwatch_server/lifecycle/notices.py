"""What a generation task tells its caller about images that are not quite what was ordered."""

from collections.abc import Iterator

from runwatch.v1 import generation_pb2 as pb


def write(task: pb.Generation) -> None:
    task.notice = " ".join(_remarks(task))


def _remarks(task: pb.Generation) -> Iterator[str]:
    if task.delivery_status == pb.DELIVERY_STATUS_PARTIAL:
        yield f"Only {len(task.images)} of {task.spec.image_count} images were delivered."
    contract = task.spec.output_contract
    if differing := _indexes([image for image in task.images if _differs(image, contract)]):
        yield f"The type or size differs from the output contract in image {differing}."
    if unlinked := _indexes([image for image in task.images if not image.url.strip()]):
        yield f"No URL was reported for image {unlinked}, which is charged all the same."


def _indexes(images: list[pb.Image]) -> str:
    return ", ".join(map(str, sorted(image.index for image in images)))


def _differs(image: pb.Image, contract: pb.OutputContract) -> bool:
    pairs = (
        (image.mime_type.strip().lower(), contract.mime_type.strip().lower()),
        (image.width, contract.width),
        (image.height, contract.height),
    )
    return any(made and ordered and made != ordered for made, ordered in pairs)
