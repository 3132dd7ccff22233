"""Which addresses webhooks may reach. No other module uses ssrfguard, which is before its 1.0."""

from collections.abc import Iterable
from ipaddress import ip_network

import httpcore
import ssrfguard
from ssrfguard.httpx import AsyncSafeBackend

from runwatch.shared.errors import SetupError

# A policy refuses with one of these errors, each of which has a `reason`.
BLOCKED = (ssrfguard.BlockedAddressError, ssrfguard.BlockedURLError)

_PORTS = frozenset(range(1, 65_536))


class AddressPolicy:
    """Allows public addresses, and those in the given networks."""

    def __init__(self, allowed_networks: Iterable[str]) -> None:
        networks = tuple(map(ip_network, allowed_networks))
        try:
            self._policy = ssrfguard.Policy(allowed_networks=networks, allowed_ports=_PORTS)
        except ValueError as error:
            raise SetupError(f"--webhook-allow is too wide: {error}") from None

    def permits_address(self, address: str) -> bool:
        return self._policy.permits_address(address)

    def check_url(self, url: str) -> None:
        """Checks what can be told without looking up the host's name."""
        self._policy.check_url(url)

    def check_host(self, url: str) -> None:
        """Looks up the host's name, which blocks, and checks its addresses."""
        ssrfguard.resolve(self._policy.check_url(url), policy=self._policy)

    def new_backend(self) -> httpcore.AsyncNetworkBackend:
        """Returns a network backend that connects only to addresses that it has checked."""
        return AsyncSafeBackend(policy=self._policy, resolver_slots=1)
