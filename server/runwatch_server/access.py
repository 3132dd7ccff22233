"""Who a caller is, and what it may do where."""

import hashlib
import re
from collections.abc import Sequence
from enum import StrEnum

from runwatch._errors import BadToken, InvalidField, LimitExceeded, NotAllowed
from runwatch.v1 import operation_pb2
from runwatch_server import limits
from runwatch_server.selection import Key, Scope
from runwatch_server.words import quoted

ALL = "*"
DEFAULT_WORKSPACE = "default"
DEFAULT_ENVIRONMENT = "main"

is_id = re.compile(rf"[A-Za-z0-9._:-]{{1,{limits.ID_LENGTH}}}").fullmatch


class Permission(StrEnum):
    READ = "read"
    SUBMIT = "submit"
    WORK = "work"
    CANCEL = "cancel"
    APPROVE = "approve"
    BILLING = "billing"


def require_id(text: str, field: str) -> str:
    if is_id(text):
        return text
    if len(text) > limits.ID_LENGTH:
        raise LimitExceeded(f"{field} is over {limits.ID_LENGTH} characters long", field=field)
    if not text:
        raise InvalidField(f"{field} is required", field=field)
    raise InvalidField(
        f"{field} is {quoted(text)}; use only ASCII letters, digits and ._:-", field=field
    )


def token_hash(secret: str) -> str:
    """A token is 256 random bits, so a fast hash is enough."""
    return hashlib.sha256(secret.encode()).hexdigest()


class _Reach:
    """The workspaces, or the environments, that a caller may use."""

    def __init__(self, what: str, names: Sequence[str], fallback: str) -> None:
        self.allowed = None if ALL in names else frozenset(names)
        self._what = what
        self._default = fallback if names[0] == ALL else names[0]

    def one(self, name: str) -> str:
        if not name:
            return self._default
        field = f"scope.{self._what}"
        if name == ALL:
            raise InvalidField(f"{field} may be * only in Watch, List and Claim", field=field)
        require_id(name, field)
        if not self.covers(name):
            raise NotAllowed(f"this token may not use the {self._what} {name}", field=field)
        return name

    def many(self, name: str) -> frozenset[str] | None:
        return self.allowed if name == ALL else frozenset({self.one(name)})

    def covers(self, name: str) -> bool:
        return self.allowed is None or name in self.allowed


class Caller:
    def __init__(
        self,
        name: str,
        workspaces: Sequence[str] = (ALL,),
        environments: Sequence[str] = (ALL,),
        permissions: Sequence[str] = tuple(Permission),
    ) -> None:
        self.name = name
        self.revoked = False
        self.workspaces = _Reach("workspace", workspaces, DEFAULT_WORKSPACE)
        self.environments = _Reach("environment", environments, DEFAULT_ENVIRONMENT)
        self._permissions = frozenset({Permission.READ, *permissions})

    def require(self, permission: Permission) -> None:
        if permission not in self._permissions:
            raise NotAllowed(
                f"this needs a token with the permission {permission}, which {self.name} lacks",
                metadata={"permission": permission},
            )

    def require_unrevoked(self) -> None:
        if self.revoked:
            cause = "the token was revoked" if self.name else "this server now needs a token"
            raise BadToken(f"{cause}; get one from `runwatch token create`")

    def scope(self, asked: operation_pb2.Scope) -> Scope:
        return Scope(self.workspaces.one(asked.workspace), self.environments.one(asked.environment))

    def key(self, asked: operation_pb2.Scope, id: str) -> Key:
        return Key(
            self.workspaces.one(asked.workspace),
            self.environments.one(asked.environment),
            require_id(id, "id"),
        )

    def reaches(self, key: Key) -> bool:
        return self.workspaces.covers(key.workspace) and self.environments.covers(key.environment)
