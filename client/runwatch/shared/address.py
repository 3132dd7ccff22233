"""HOST:PORT addresses to listen on, for the server and the MCP gateway."""

import ipaddress
import socket
from typing import NamedTuple

from runwatch.shared.errors import SetupError


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def loopback(self) -> bool:
        """Whether only this machine can reach it. The host must be an IP address."""
        return ipaddress.ip_address(self.host).is_loopback


def parse_address(text: str, flag: str, example_port: int) -> Address:
    host, _, port = text.strip().lower().rpartition(":")
    if "/" in host or not (host and port.isascii() and port.isdigit() and int(port) < 1 << 16):
        raise SetupError(f"{flag} is {text!r}; write HOST:PORT, such as 127.0.0.1:{example_port}")
    return Address(host.strip("[]"), int(port))


def listen_on(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        return socket.create_server(address, family=family)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (")[0]
        raise SetupError(f"cannot listen on {address}: {cause}") from None
