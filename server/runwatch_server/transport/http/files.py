"""The dashboard's files, which are read once, so that no request names a path on disk."""

import hashlib
import mimetypes
from pathlib import Path
from typing import NamedTuple

from runwatch_server.transport.http.exchange import Exchange

_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; "
    b"connect-src 'self'; img-src 'self' data: http: https:; "
    b"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_IMMUTABLE = b"max-age=31536000, immutable"
_HEADERS = (
    (b"content-security-policy", _POLICY),
    (b"referrer-policy", b"no-referrer"),
)


class File(NamedTuple):
    content: bytes
    content_type: bytes
    etag: bytes
    caching: bytes = b"no-cache"

    async def serve(self, exchange: Exchange) -> None:
        headers = (*_HEADERS, (b"cache-control", self.caching), (b"etag", self.etag))
        # A proxy that compresses the file puts W/ before its tag.
        if self.etag in exchange.headers.get(b"if-none-match", b""):
            await exchange.respond(304, b"", *headers)
        else:
            await exchange.respond(
                200, self.content, (b"content-type", self.content_type), *headers
            )


def read_files(folder: Path) -> dict[str, File]:
    """Returns the files by their paths in a URL."""
    # A new table ignores the machine's own, which may call JavaScript plain text.
    types = mimetypes.MimeTypes()
    types.add_type("text/javascript", ".js")
    files = {}
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        kind = types.guess_type(path.name)[0] or "application/octet-stream"
        kind += "; charset=utf-8" if kind.startswith("text/") else ""
        content = path.read_bytes()
        files[f"/{path.relative_to(folder)}"] = File(content, kind.encode(), _etag(content))

    # The page names its files under a folder that changes whenever one of them does. A browser
    # can then keep them for good, instead of asking about a hundred modules at each visit.
    version = _etag(b"".join(file.etag for file in files.values()))[1:13].decode()
    index = files.pop("/index.html")
    page = index.content.replace(b'="./', f'="{version}/'.encode())
    kept = {f"/{version}{path}": file._replace(caching=_IMMUTABLE) for path, file in files.items()}
    return (
        files
        | kept
        | dict.fromkeys(("/", "/index.html"), index._replace(content=page, etag=_etag(page)))
    )


def _etag(content: bytes) -> bytes:
    return f'"{hashlib.sha256(content).hexdigest()[:32]}"'.encode()
