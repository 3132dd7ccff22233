"""The long polls that bring a generation task's images."""

import math
import time
from collections.abc import AsyncGenerator
from dataclasses import replace

from runwatch._limits import PAGE_SIZE
from runwatch._models.generation import FailedImage, Image
from runwatch._models.work_errors import NotDone
from runwatch._transport import retry, rpc
from runwatch._transport.caller import Caller
from runwatch.v1.status_service_pb2 import WaitImagesRequest


async def settled(
    caller: Caller, request: WaitImagesRequest, deadline: float
) -> AsyncGenerator[Image | FailedImage, None]:
    """Yields each image once. After a server's first answer, only `deadline` ends the wait."""
    seen: set[int] = set()
    request.page_size = PAGE_SIZE
    page = await _limited(caller, deadline, caller.retry_for).call(rpc.WAIT_IMAGES, request)
    while True:
        found: list[Image | FailedImage] = [*map(Image, page.images)]
        found += map(FailedImage, page.failed_images)
        for image in found:
            if image.index not in seen:
                seen.add(image.index)
                yield image
        progress = page.image_progress
        # A page token counts images. After a failover that lost some, they may have come again
        # in another order, and the token would then skip one.
        skipped = bool(request.page_token) and len(seen) < progress.ready + progress.failed
        if not (page.next_page_token or skipped):
            return
        late = NotDone(f"{request.id} still has {progress.pending} images pending")
        if progress.pending and time.monotonic() >= deadline:
            raise late
        request.page_token = "" if skipped else page.next_page_token
        try:
            page = await _limited(caller, deadline).long_poll(rpc.WAIT_IMAGES, request, deadline)
        except retry.TRANSIENT as error:
            raise late from error


def _limited(caller: Caller, deadline: float, longest: float = math.inf) -> Caller:
    return replace(caller, retry_for=min(longest, deadline - time.monotonic()))
