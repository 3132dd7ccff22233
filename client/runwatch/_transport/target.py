"""Where the servers are, and how to open a channel to one."""

import codecs
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import grpc

from runwatch._transport import proxies
from runwatch._values.empty import refuse_blank
from runwatch._values.scalars import require_unicode, several, wrong_type
from runwatch.shared.certificates import certificate_fault, key_fault
from runwatch.shared.errors import InvalidField, invalid
from runwatch.shared.limits import MESSAGE_BYTES

PathLike = str | os.PathLike[str]

_DEFAULT_ADDRESS = "127.0.0.1:50051"
_SWITCH = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(
    ("0", "false", "no", "off"), False
)
_OPTIONS = {
    # A request over the server's limit is refused here, without being sent.
    "grpc.max_send_message_length": MESSAGE_BYTES,
    # By default the pause between attempts to connect reaches 120 s, which is four leases.
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 2000,
    # Despite its name, this is how long one attempt to connect may take.
    "grpc.min_reconnect_backoff_ms": 5000,
    # Pings find a dead connection under a long poll, before a claim that it has lost runs out.
    "grpc.keepalive_time_ms": 10_000,
    "grpc.keepalive_timeout_ms": 10_000,
    "grpc.http2.ping_timeout_ms": 10_000,
    "grpc.http2.max_pings_without_data": 0,
}
# With another replica to turn to, a frozen one is left within seven seconds. A server that is
# merely busy keeps its calls, because gRPC's own threads answer pings without waiting for Python.
_FAILOVER_OPTIONS = {
    "grpc.keepalive_time_ms": 2000,
    "grpc.keepalive_timeout_ms": 5000,
    "grpc.http2.ping_timeout_ms": 5000,
}


@dataclass(frozen=True)
class Tls:
    ca: bytes | None
    key: bytes | None = field(repr=False)
    cert: bytes | None


@dataclass(frozen=True)
class Target:
    addresses: tuple[str, ...]
    tls: Tls | None

    def __str__(self) -> str:
        return ", ".join(self.addresses)

    def open(self, library: Any, address: str, connection_number: int) -> Any:
        """Opens a channel of grpc or grpc.aio. Channels with one number share a TCP connection."""
        settings = _OPTIONS | {"runwatch.connection": connection_number}
        if len(self.addresses) > 1:
            settings |= _FAILOVER_OPTIONS
        if proxies.is_local(address):
            settings["grpc.enable_http_proxy"] = 0
        options = tuple(settings.items())
        if self.tls is None:
            return library.insecure_channel(address, options=options)
        credentials = grpc.ssl_channel_credentials(self.tls.ca, self.tls.key, self.tls.cert)
        return library.secure_channel(address, credentials, options=options)


def setting(given: str | None, name: str, *, may_be_empty: bool = False) -> str:
    """Returns an argument, or else its RUNWATCH_ variable, without surrounding space.

    An empty variable is unset. An empty argument is refused, since it would hide the variable.
    """
    if given is not None:
        if not may_be_empty:
            refuse_blank(given, name)
        text = require_unicode(given, name)
    else:
        text = os.environ.get(f"RUNWATCH_{name.upper()}", "")
    # A value that was read from a file may bring its byte-order mark.
    return text.removeprefix("\ufeff").strip()


def read_addresses(given: str | Sequence[str] | None) -> tuple[str, ...]:
    if not isinstance(given, Sequence | None):
        raise wrong_type("address", given, '"HOST:PORT", or a list of them')
    text = None if given is None else " ".join(several(given, "address")).replace(",", " ")
    addresses = tuple(setting(text, "address").replace(",", " ").split())
    for address in addresses:
        if address.lower().startswith(("http://", "https://", "grpc://", "grpcs://")):
            advice = "write HOST:PORT, and ask for TLS with tls=True or RUNWATCH_TLS=1"
            raise invalid("address", f"is {address!r}; {advice}")
        # Without a port, gRPC would try 443.
        if ":" not in address.rpartition("]")[2]:
            raise invalid("address", f"is {address!r}; write HOST:PORT")
    return addresses or (_DEFAULT_ADDRESS,)


def read_tls(
    wanted: bool | None, ca: PathLike | None, cert: PathLike | None, key: PathLike | None
) -> Tls | None:
    if not isinstance(wanted, bool | None):
        raise wrong_type("tls", wanted, "bool")
    if wanted is None and (word := setting(None, "tls")):
        wanted = _SWITCH.get(word.lower())
        if wanted is None:
            raise InvalidField(f"RUNWATCH_TLS is {word!r}; use true or false", field="tls")
    if wanted is False:
        return None
    ca_file, key_file, cert_file = _pem(ca, "tls_ca"), _pem(key, "tls_key"), _pem(cert, "tls_cert")
    if bool(cert_file) != bool(key_file):
        raise InvalidField("mutual TLS needs both tls_cert and tls_key", field="tls_cert")
    for name, fault in [
        ("tls_key", key_file and cert_file and key_fault(*key_file, *cert_file)),
        ("tls_cert", cert_file and certificate_fault(*cert_file)),
        ("tls_ca", ca_file and certificate_fault(*ca_file)),
    ]:
        if fault:
            raise InvalidField(f"{name}: {fault}", field=name)
    tls = Tls(*(file[1] if file else None for file in (ca_file, key_file, cert_file)))
    return tls if wanted or tls.ca or tls.cert else None


def _pem(given: PathLike | None, name: str) -> tuple[Path, bytes] | None:
    refuse_blank(given, name)
    path = setting(None, name) if given is None else given
    if not path:
        return None
    try:
        content = Path(path).read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise InvalidField(f"{name}: cannot read {path}: {error.strerror}", field=name) from None
    # gRPC takes any bytes, and then fails without saying why.
    if b"-----BEGIN " not in content:
        raise InvalidField(f"{name}: {path} is not a PEM file", field=name)
    return Path(path), content
