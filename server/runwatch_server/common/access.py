"""Principals: who is calling, with which permissions and in which scopes."""

import hashlib
import re
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from runwatch.shared.errors import BadToken, NotAllowed, invalid, too_much
from runwatch.v1 import operation_pb2
from runwatch_server.common import bounds
from runwatch_server.common.formatting import quoted
from runwatch_server.common.selection import Key, Scope

ALL = "*"
DEFAULT_WORKSPACE = "default"
DEFAULT_ENVIRONMENT = "main"
DEFAULT_STREAM = "stdout"
TOKEN_PREFIX = "rw_"

is_id = re.compile(rf"[A-Za-z0-9._:-]{{1,{bounds.ID_LENGTH}}}").fullmatch


class Permission(StrEnum):
    READ = "read"
    SUBMIT = "submit"
    WORK = "work"
    CANCEL = "cancel"
    APPROVE = "approve"
    BILLING = "billing"
    # A token has this permission only if it was asked for by name.
    ADMIN = "admin"


class Actor(NamedTuple):
    """Who makes a change: a token, and the person for whom it acts, if it is known."""

    name: str = ""
    on_behalf_of: str = ""


# Timers and other changes of the server's own have no name.
SERVER = Actor()


def require_id(text: str, field: str) -> str:
    if is_id(text):
        return text
    if len(text) > bounds.ID_LENGTH:
        raise too_much(field, f"is over {bounds.ID_LENGTH} characters long")
    if not text:
        raise invalid(field, "is required")
    raise invalid(field, f"is {quoted(text)}; use only ASCII letters, digits and ._:-")


def token_hash(secret: str) -> str:
    """Hashes a token for storage. It is 256 random bits, so a fast hash is enough."""
    return hashlib.sha256(secret.encode()).hexdigest()


class _AllowedNames:
    """The workspaces, or the environments, that a caller may use."""

    def __init__(self, what: str, names: Sequence[str], fallback: str) -> None:
        self.listed = names
        self.allowed = None if ALL in names else frozenset(names)
        self._what = what
        self._default = fallback if names[0] == ALL else names[0]

    def one(self, name: str) -> str:
        if not name:
            return self._default
        field = f"scope.{self._what}"
        if name == ALL:
            raise invalid(field, "may be * only in Watch, List, Claim, ListWorkers and GetUsage")
        require_id(name, field)
        if not self.covers(name):
            raise NotAllowed(f"this token may not use the {self._what} {name}", field=field)
        return name

    def many(self, name: str) -> frozenset[str] | None:
        return self.allowed if name == ALL else frozenset({self.one(name)})

    def or_default(self, name: str) -> str:
        """The name under which a call is queued: the default, if its own will be refused."""
        return name if name and self.covers(name) else self._default

    def covers(self, name: str) -> bool:
        return self.allowed is None or name in self.allowed


class Principal:
    def __init__(
        self,
        name: str,
        workspaces: Sequence[str] = (ALL,),
        environments: Sequence[str] = (ALL,),
        permissions: Sequence[str] = tuple(Permission),
        *,
        sha256: str = "",
        expires_at: int | None = None,
    ) -> None:
        self.name = name
        self.sha256 = sha256
        # The expiry is in wall time, as the `token` commands show it.
        self.expires_at = expires_at
        # Why the token has stopped working, or nothing while it works.
        self.end_cause = ""
        self.workspaces = _AllowedNames("workspace", workspaces, DEFAULT_WORKSPACE)
        self.environments = _AllowedNames("environment", environments, DEFAULT_ENVIRONMENT)
        self.permissions = frozenset({Permission.READ, *permissions})

    def require(self, permission: Permission) -> None:
        if permission not in self.permissions:
            raise NotAllowed(
                f"this needs a token with the permission {permission}, which {self.name} lacks",
                metadata={"permission": permission},
            )

    def require_valid(self) -> None:
        if self.end_cause:
            raise BadToken(f"{self.end_cause}; get one from `runwatch token create`")

    def scope(self, asked: operation_pb2.Scope) -> Scope:
        return Scope(self.workspaces.one(asked.workspace), self.environments.one(asked.environment))

    def key(self, asked: operation_pb2.Scope, id: str) -> Key:
        return Key(*self.scope(asked), require_id(id, "id"))

    def reaches(self, key: Key) -> bool:
        return self.workspaces.covers(key.workspace) and self.environments.covers(key.environment)
