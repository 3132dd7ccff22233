"""The settings that both clients are made from."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Self

from runwatch._transport.caller import Caller
from runwatch._transport.connection import Connection
from runwatch._transport.credentials import read_credentials
from runwatch._transport.redirect import resolve
from runwatch._transport.runtime import Runtime
from runwatch._transport.target import PathLike, Target, read_addresses, read_tls, setting
from runwatch._values.arguments import ExplainsArguments
from runwatch._values.scalars import Seconds, to_timeout


class ClientBase(ExplainsArguments):
    _runtime: ClassVar[Runtime]

    def __init__(
        self,
        address: str | Sequence[str] | None = None,
        *,
        token: str | None = None,
        token_file: PathLike | None = None,
        workspace: str | None = None,
        environment: str | None = None,
        tls: bool | None = None,
        tls_ca: PathLike | None = None,
        tls_cert: PathLike | None = None,
        tls_key: PathLike | None = None,
        retry_for: Seconds = 30,
    ) -> None:
        """Makes a client. What is left out comes from RUNWATCH_ADDRESS, RUNWATCH_TOKEN and so on.

        `token_file` is read again whenever its token is refused. A call that finds no server, or
        a busy one, is repeated for `retry_for` seconds.
        """
        target = Target(read_addresses(address), read_tls(tls, tls_ca, tls_cert, tls_key))
        self._own_caller = Caller(
            Connection(target, self._runtime),
            read_credentials(token, token_file),
            workspace=setting(workspace, "workspace"),
            environment=setting(environment, "environment"),
            retry_for=to_timeout(retry_for, "retry_for"),
            explicit=_given(address=address, workspace=workspace, environment=environment),
        )

    @property
    def _caller(self) -> Caller:
        return resolve(self._own_caller)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self._caller.connection.target)!r})"

    def with_options(
        self,
        *,
        token: str | None = None,
        token_file: PathLike | None = None,
        workspace: str | None = None,
        environment: str | None = None,
        retry_for: Seconds | None = None,
    ) -> Self:
        """Returns a client that differs in the given settings, and shares this one's connection."""
        explicit = self._own_caller.explicit | _given(workspace=workspace, environment=environment)
        caller = replace(self._own_caller, explicit=explicit)
        if token is not None or token_file is not None:
            caller = replace(caller, credentials=read_credentials(token, token_file))
        if workspace is not None:
            caller = replace(caller, workspace=setting(workspace, "workspace"))
        if environment is not None:
            caller = replace(caller, environment=setting(environment, "environment"))
        if retry_for is not None:
            caller = replace(caller, retry_for=to_timeout(retry_for, "retry_for"))
        return self._with(caller)

    def _in_default_scope(self) -> Self:
        """Returns a client that acts in its token's default scope, whatever the variables say."""
        return self._with(replace(self._own_caller, workspace="", environment=""))

    def _with(self, caller: Caller) -> Self:
        other = copy.copy(self)
        other._own_caller = caller
        return other


def _given(**arguments: object) -> frozenset[str]:
    return frozenset(name for name, value in arguments.items() if value is not None)
