"""The HTTP proxy that gRPC takes from the environment."""

import ipaddress
import os
import urllib.request

# gRPC uses the first of each list that is set, and reads only these lower-case names.
_PROXY_VARIABLES = ("grpc_proxy", "https_proxy", "http_proxy")
_EXEMPTION_VARIABLES = ("no_grpc_proxy", "no_proxy")


def is_local(address: str) -> bool:
    """Whether a gRPC address names this machine, which a proxy could not reach for us."""
    host = _host(address)
    try:
        number = ipaddress.ip_address(host)
    except ValueError:
        return address.startswith(("unix:", "unix-abstract:")) or f".{host}".endswith(".localhost")
    number = getattr(number, "ipv4_mapped", None) or number
    return number.is_loopback or number.is_unspecified


def advice(address: str) -> str:
    """Names the proxy that calls to `address` go through, or is empty if they go directly."""
    variable, exemptions = _first_set(_PROXY_VARIABLES), _first_set(_EXEMPTION_VARIABLES)
    host, proxy = _host(address), os.environ.get(variable, "")
    if not proxy or is_local(address):
        return ""
    exempt = {"no": os.environ.get(exemptions, "")}
    if urllib.request.proxy_bypass_environment(host, exempt):  # type: ignore[attr-defined]
        return ""
    # The proxy's URL may begin with a password.
    shown = proxy.rpartition("@")[2].rpartition("//")[2].rstrip("/")
    return (
        f"{variable} sends calls through the proxy {shown}; "
        f"to connect directly, add {host} to {exemptions or 'no_proxy'}"
    )


def _first_set(variables: tuple[str, ...]) -> str:
    return next((name for name in variables if name in os.environ), "")


def _host(address: str) -> str:
    """Reads the host of HOST:PORT, also after a gRPC scheme such as `dns:///` or `ipv4:`."""
    place = address.lower().rpartition("/")[2].removeprefix("ipv4:").removeprefix("ipv6:")
    return place.removeprefix("dns:").rpartition(":")[0].strip("[]").rstrip(".")
