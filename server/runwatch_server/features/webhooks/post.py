"""One attempt at a delivery: a signed request, as the Standard Webhooks spec describes it."""

import asyncio
import base64
import contextlib
import hmac
import time
from datetime import UTC
from email.utils import parsedate_to_datetime
from functools import lru_cache

import httpcore
import httpx

from runwatch.shared.errors import SetupError
from runwatch.shared.version import VERSION
from runwatch_server.common.formatting import quoted
from runwatch_server.common.supervisor import note_fault
from runwatch_server.common.times import SECOND
from runwatch_server.features.webhooks.addresses import BLOCKED
from runwatch_server.features.webhooks.body import render
from runwatch_server.features.webhooks.connections import Connections
from runwatch_server.features.webhooks.deliveries import Attempt, Batch, Content
from runwatch_server.features.webhooks.rules import delivery_id, signing_secrets

_BODY_PARTS = 32
_parsed = lru_cache(maxsize=256)(httpx.URL)


async def post(
    connections: Connections, batch: Batch, content: Content, now: int, seconds: float
) -> Attempt:
    """Makes the attempt. Whatever goes wrong is in its result, so that it is recorded."""
    try:
        webhook, body = batch.stored.webhook, render(content)
        id = delivery_id(webhook.id, content.number)
        headers = _headers(id, body, signing_secrets(batch.stored, now))
        outcome = await _exchange(connections, webhook.url, headers, body, seconds)
    except Exception as error:
        note_fault("webhook_delivery", error)
        outcome = 0, "this server failed to send it; its log has the cause", 0, False
    return Attempt(content.number, batch.lease, *outcome)


def _headers(id: str, body: bytes, secrets: list[bytes]) -> dict[str, str]:
    timestamp = str(int(time.time()))
    signed = f"{id}.{timestamp}.".encode() + body
    signatures = (base64.b64encode(hmac.digest(secret, signed, "sha256")) for secret in secrets)
    return {
        "content-type": "application/json",
        "user-agent": f"Runwatch/{VERSION}",
        "webhook-id": id,
        "webhook-timestamp": timestamp,
        "webhook-signature": " ".join(f"v1,{signature.decode()}" for signature in signatures),
    }


async def _exchange(
    connections: Connections, url: str, headers: dict[str, str], body: bytes, seconds: float
) -> tuple[int, str, int, bool]:
    """Returns an attempt's status, error and Retry-After, and whether its answer was malformed."""
    response, parts = None, []
    try:
        async with (
            asyncio.timeout(seconds),
            connections.post(_parsed(url), headers, body) as response,
        ):
            # Reading a short body to its end lets the connection be used again.
            async for part in response.aiter_stream():
                parts.append(part)
                if len(parts) == _BODY_PARTS:
                    break
    except SetupError:
        raise
    except Exception as error:
        # Whatever an endpoint's name, certificate or answer causes is its own failure. Once the
        # status has come, that decides, whatever becomes of the body.
        if response is None:
            return 0, _cause(error, seconds), 0, isinstance(error, httpcore.RemoteProtocolError)
    assert response is not None
    return *_outcome(response, b"".join(parts).decode(errors="replace").strip()), False


def _cause(error: Exception, seconds: float) -> str:
    if isinstance(error, TimeoutError):
        return f"no answer within {seconds:g} s"
    if isinstance(error, BLOCKED):
        return f"refused by this server: {error.reason}"
    return f"{type(error).__name__}: {quoted(str(error))}"


def _outcome(response: httpcore.Response, text: str) -> tuple[int, str, int]:
    if httpx.codes.is_success(status := response.status):
        return status, "", 0
    redirected = httpx.codes.is_redirect(status)
    problem = "a redirect, which is not followed" if redirected else text and quoted(text)
    wait = _retry_after(httpx.Headers(response.headers).get("retry-after", ""))
    return status, ": ".join(filter(None, [f"HTTP {status}", problem])), wait


def _retry_after(header: str) -> int:
    """Reads a number of seconds or a date, and gives 0 for anything else."""
    # Which errors the parser raises for an odd date differs between versions of Python.
    with contextlib.suppress(Exception):
        if header.isdigit():
            return int(header) * SECOND
        date = parsedate_to_datetime(header)
        return int((date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time()) * SECOND)
    return 0
