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


@dataclass(frozen=True, repr=False)
class ConnectionOptions:
    address: Annotated[str | None, identifier("HOST:PORT", "Default: 127.0.0.1:50051.", _PANEL)] = (
        None
    )
    token: Annotated[str | None, option("TOKEN", "An access token.", _PANEL)] = None
    token_file: Annotated[
        str | None, identifier("FILE", "Holds a token; reread if refused.", _PANEL)
    ] = None
    workspace: Annotated[str | None, identifier("NAME", "Default: the token's.", _PANEL)] = None
    environment: Annotated[str | None, identifier("NAME", "Default: the token's.", _PANEL)] = None
    tls: Annotated[bool, switch("--tls", "Use TLS, with public CAs.", _PANEL)] = False
    tls_ca: Annotated[str | None, identifier("FILE", "Use TLS, and trust this CA.", _PANEL)] = None
    tls_cert: Annotated[str | None, identifier("FILE", "A client certificate.", _PANEL)] = None
    tls_key: Annotated[str | None, identifier("FILE", "Its private key.", _PANEL)] = None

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
