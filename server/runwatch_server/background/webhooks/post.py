"""One attempt at a delivery: a signed request, as the Standard Webhooks spec describes it."""

import asyncio
import base64
import contextlib
import hmac
import time
from email.utils import parsedate_to_datetime
from functools import lru_cache

import httpx
import ssrfguard

from runwatch._version import VERSION
from runwatch_server.background.webhooks.body import render
from runwatch_server.common.formatting import quoted
from runwatch_server.common.record_pb2 import StoredWebhook
from runwatch_server.common.times import SECOND
from runwatch_server.common.webhooks import delivery_id
from runwatch_server.store.writes.deliveries import Attempt, Content

_READ_BYTES = 16 * 1024
_parsed = lru_cache(maxsize=256)(httpx.URL)


async def post(
    transport: httpx.AsyncBaseTransport,
    stored: StoredWebhook,
    content: Content,
    lease: int,
    seconds: float,
) -> Attempt:
    """Makes the attempt on a bare transport, which follows no redirect and keeps no cookie."""
    id, body = delivery_id(stored.webhook.id, content.number), render(content)
    timestamp = str(int(time.time()))
    signature = hmac.digest(stored.secret, f"{id}.{timestamp}.".encode() + body, "sha256")
    headers = {
        "content-type": "application/json",
        "user-agent": f"Runwatch/{VERSION}",
        "webhook-id": id,
        "webhook-timestamp": timestamp,
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }
    deadline = asyncio.get_running_loop().time() + seconds
    try:
        request = httpx.Request("POST", _parsed(stored.webhook.url), headers=headers, content=body)
        async with asyncio.timeout_at(deadline):
            response = await transport.handle_async_request(request)
    except TimeoutError:
        return Attempt(content.number, lease, 0, f"no answer within {seconds:g} s")
    except (ssrfguard.BlockedAddressError, ssrfguard.BlockedURLError) as error:
        return Attempt(content.number, lease, 0, f"refused by this server: {error.reason}")
    except Exception as error:
        # Whatever an endpoint's name, certificate or answer causes is its own failure.
        return Attempt(content.number, lease, 0, f"{type(error).__name__}: {quoted(str(error))}")
    status, text = response.status_code, await _start_of_body(response, deadline)
    if response.is_success:
        return Attempt(content.number, lease, status, "")
    problem = "a redirect, which is not followed" if response.is_redirect else text and quoted(text)
    cause = ": ".join(filter(None, [f"HTTP {status}", problem]))
    wait = _retry_after(response.headers.get("retry-after", ""))
    return Attempt(content.number, lease, status, cause, wait)


async def _start_of_body(response: httpx.Response, deadline: float) -> str:
    """Reads a short body to its end, so that the connection can be used again."""
    body = b""
    with contextlib.suppress(TimeoutError, httpx.HTTPError):
        async with contextlib.aclosing(response), asyncio.timeout_at(deadline):
            async for part in response.aiter_raw():
                if len(body := body + part) > _READ_BYTES:
                    break
    return body.decode(errors="replace").strip()


def _retry_after(header: str) -> int:
    """Reads a number of seconds or a date, and gives 0 for anything else."""
    with contextlib.suppress(ValueError, OverflowError):
        if header.isdigit():
            return int(header) * SECOND
        return int((parsedate_to_datetime(header).timestamp() - time.time()) * SECOND)
    return 0
