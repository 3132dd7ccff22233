"""Claim tokens are signed, so a record knows every claim that it has had without listing them."""

import hashlib
import hmac

from runwatch_server.common.record_pb2 import Record


def issue(record: Record, nonce: str) -> str:
    """Returns the token of a new claim on the current attempt. `nonce` makes it unguessable."""
    record.token_key = record.token_key or hashlib.blake2s(nonce.encode(), digest_size=16).digest()
    return _signed(record, f"{nonce}.{record.operation.attempt}")


def attempt_of(record: Record, token: str) -> int | None:
    """The attempt that a token was issued for, or None if it was never this operation's."""
    text = token.rpartition(".")[0]
    if record.token_key and hmac.compare_digest(token.encode(), _signed(record, text).encode()):
        # A restore may have taken the operation back to an earlier attempt.
        return min(int(text.rpartition(".")[2]), record.operation.attempt)
    return None


def _signed(record: Record, text: str) -> str:
    signature = hashlib.blake2s(text.encode(), key=record.token_key, digest_size=8)
    return f"{text}.{signature.hexdigest()}"
