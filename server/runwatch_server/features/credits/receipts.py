"""Receipts are JWTs signed with Ed25519. A key is its 32 private bytes."""

import hashlib
import json
from collections.abc import Callable, Iterable

import jwt
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from jwt.algorithms import OKPAlgorithm

# Turns the claims of an image's receipt into a signed token.
Signer = Callable[[dict[str, str | int]], str]

_ALGORITHM = "EdDSA"


def new_key() -> bytes:
    return Ed25519PrivateKey.generate().private_bytes_raw()


def key_id(key: bytes) -> str:
    public = Ed25519PrivateKey.from_private_bytes(key).public_key().public_bytes_raw()
    return hashlib.sha256(public).hexdigest()[:16]


def signer(key: bytes) -> Signer:
    private, headers = Ed25519PrivateKey.from_private_bytes(key), {"kid": key_id(key)}
    return lambda claims: jwt.encode(claims, private, _ALGORITHM, headers)


def key_set(keys: Iterable[bytes]) -> str:
    """The public halves, as a JSON Web Key Set."""
    return json.dumps({"keys": [_public_jwk(key) for key in keys]})


def _public_jwk(key: bytes) -> dict[str, str]:
    public = Ed25519PrivateKey.from_private_bytes(key).public_key()
    usage = {"kid": key_id(key), "alg": _ALGORITHM, "use": "sig"}
    return OKPAlgorithm.to_jwk(public, as_dict=True) | usage
