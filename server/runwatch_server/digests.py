"""Fingerprints of messages, to tell a repeat from something new."""

import hashlib

from google.protobuf.message import Message


def digest(*parts: Message | str) -> bytes:
    """Digests are stored, so how they are made lasts for good."""
    fingerprint = hashlib.blake2b(digest_size=16)
    for part in parts:
        data = (
            part.encode() if isinstance(part, str) else part.SerializeToString(deterministic=True)
        )
        fingerprint.update(len(data).to_bytes(4))
        fingerprint.update(data)
    return fingerprint.digest()
