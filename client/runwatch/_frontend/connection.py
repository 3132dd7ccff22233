"""The options that say which server to call, as whom and in which scope."""

import os
import shlex
from dataclasses import asdict, dataclass
from typing import Annotated, Any

from runwatch import _tracing as tracing
from runwatch._api.client import Client
from runwatch._frontend.options import OptionGroup, identifier, option, switch
from runwatch._transport.target import setting

# This is long enough for a restarting server, and short enough for a person with a wrong address.
_PATIENCE = 3
_PANEL = "Server (or set RUNWATCH_ADDRESS, RUNWATCH_TOKEN and so on)"


def _setting(name: str, metavar: str, help: str) -> Any:
    return identifier(name, metavar, help, _PANEL)


@dataclass(frozen=True, repr=False)
class ConnectionOptions:
    address: Annotated[
        str | None, _setting("--address", "HOST:PORT", "Default: 127.0.0.1:50051.")
    ] = None
    token: Annotated[str | None, option("--token", "TOKEN", "An access token.", _PANEL)] = None
    token_file: Annotated[
        str | None, _setting("--token-file", "FILE", "Holds a token; reread if refused.")
    ] = None
    workspace: Annotated[str | None, _setting("--workspace", "NAME", "Default: the token's.")] = (
        None
    )
    environment: Annotated[
        str | None, _setting("--environment", "NAME", "Default: the token's.")
    ] = None
    tls: Annotated[bool, switch("--tls", "Use TLS, with public CAs.", _PANEL)] = False
    tls_ca: Annotated[str | None, _setting("--tls-ca", "FILE", "Use TLS, and trust this CA.")] = (
        None
    )
    tls_cert: Annotated[str | None, _setting("--tls-cert", "FILE", "A client certificate.")] = None
    tls_key: Annotated[str | None, _setting("--tls-key", "FILE", "Its private key.")] = None

    def keywords(self) -> dict[str, Any]:
        """Returns the client's keywords. For those that are None, it reads the variables."""
        return asdict(self) | {"tls": self.tls or None}

    def connect(self) -> Client:
        # gRPC would log each failed handshake. putenv spares os.environ, which `exec` passes on.
        os.putenv("GRPC_VERBOSITY", os.environ.get("GRPC_VERBOSITY", "NONE"))
        tracing.inherit_from_environment()
        return Client(**self.keywords(), retry_for=_PATIENCE)

    @property
    def many_scopes(self) -> bool:
        return "*" in (
            setting(self.workspace, "workspace"),
            setting(self.environment, "environment"),
        )

    def as_typed(self) -> str:
        """Returns these options, without the token, for a command that we suggest."""
        words = []
        for name, value in asdict(self).items():
            if value and name != "token":
                words += [f"--{name.replace('_', '-')}", *([] if value is True else [value])]
        return shlex.join(words)


Server = Annotated[ConnectionOptions, OptionGroup(ConnectionOptions)]
