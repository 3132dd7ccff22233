"""nginx on loopback, with a configuration from the manual."""

import base64
import contextlib
import socket
import subprocess

from tests.support import programs
from tests.support.docs import blocks
from tests.support.servers import eventually, free_port

_TEMPORARY = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


@contextlib.contextmanager
def proxying(site, location, folder):
    """Puts nginx before a server's HTTP port, and gives nginx's own URL."""
    port = free_port()
    temporary = "".join(f"{kind}_temp_path {folder};" for kind in _TEMPORARY)
    (folder / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events {}"
        f"http {{ access_log off; {temporary} server {{ listen 127.0.0.1:{port};\n"
        f"{location.replace('http://127.0.0.1:8080', site.url)} }} }}"
    )

    def listens():
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", port))

    command = [programs.require("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "nginx.log"]
    with subprocess.Popen(command) as nginx:
        try:
            eventually(listens)
            yield f"http://127.0.0.1:{port}"
        finally:
            nginx.kill()


def signing_in(site, token, folder, *people):
    """The manual's signing-in proxy, at which each person's password is "secret"."""
    (location,) = (one for one in blocks("docs/access.md", "nginx") if "auth_basic" in one)
    (users := folder / "people").write_text("".join(f"{one}:{{PLAIN}}secret\n" for one in people))
    location = location.replace("/etc/nginx/people", str(users)).replace("rw_…", token)
    return proxying(site, location, folder)


def credentials(person):
    return "Basic " + base64.b64encode(f"{person}:secret".encode()).decode()
