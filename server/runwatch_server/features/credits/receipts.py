"""Receipts are JWTs signed with Ed25519.

A key is its 32 private bytes. Keys live in the database, so every replica has them.
"""

import hashlib
import json
from collections.abc import Iterable

import jwt
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from jwt.algorithms import OKPAlgorithm
from sqlalchemy import func, select

from runwatch_server.features.credits.tables import receipt_keys
from runwatch_server.lifecycle.commands import Signer
from runwatch_server.sql.session import Session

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


def read_keys(session: Session) -> list[bytes]:
    """Oldest first; the last one signs."""
    query = select(receipt_keys.c.private_key).order_by(receipt_keys.c.number)
    return list(session.connection.scalars(query))


def add_key(session: Session, key: bytes) -> None:
    number = select(func.max(receipt_keys.c.number) + 1).scalar_subquery()
    session.connection.execute(receipt_keys.insert().values(number=number, private_key=key))


def delete_key(session: Session, key: bytes) -> None:
    session.connection.execute(receipt_keys.delete().where(receipt_keys.c.private_key == key))
