"""Checks the requests of a connection before uvicorn sees them.

With httptools, uvicorn limits neither headers nor pipelined requests. It also loses the body of a
request that offers an upgrade to HTTP/2, as Java's client and `curl --http2` do. Its other parser,
h11, would halve the rate of calls. So requests are parsed here first, and then written out again.
"""

import httptools

from runwatch_server.common import bounds

# As in HTTP/2, each header counts for this much beyond its name and value.
_HEADER_OVERHEAD = 32
# This is about what the objects of a parsed request take.
_REQUEST_BYTES = 4096


class BadRequest(Exception):
    pass


class RequestFilter:
    def __init__(self) -> None:
        # The memory of each request that has been passed on and not answered, oldest first.
        self.unanswered: list[int] = []
        # The latest of those still lacks some of its body.
        self.in_body = False
        self._output: list[bytes] = []
        # What has come since the latest whole head or piece of a body.
        self._unparsed_bytes = 0
        self._new_parser()
        self.on_message_begin()

    @property
    def held_bytes(self) -> int:
        return sum(self.unanswered) + self._head_bytes + self._unparsed_bytes

    def feed(self, data: bytes) -> bytes:
        """Returns what may be passed on, which is nothing until a head is whole."""
        self._unparsed_bytes += len(data)
        while data:
            data = self._parse(data)
        self._require_short_head()
        output, self._output = self._output, []
        return b"".join(output)

    def close(self) -> None:
        """The parser refers to this object, so both would wait for the garbage collector."""
        del self._parser

    def _parse(self, data: bytes) -> bytes:
        """Returns what has to be parsed again."""
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            # The parser has skipped the body, so a new one gets the request without its offer.
            if self._parser.get_method() != b"CONNECT":
                again: bytes = self._head() + data[upgrade.args[0] :]
                self._new_parser()
                return again
        except httptools.HttpParserError:
            self._require_short_head()
        else:
            return b""
        raise BadRequest("This is not a request in HTTP/1.1.")

    def _new_parser(self) -> None:
        self._parser = httptools.HttpRequestParser(self)
        # What follows a request with `Connection: close` is ignored, so that it gets its answer.
        self._parser.set_dangerous_leniencies(lenient_data_after_close=True)

    def _head(self) -> bytes:
        method, version = self._parser.get_method(), self._parser.get_http_version().encode()
        return b"%s %s HTTP/%s\r\n%s\r\n" % (method, self._url, version, b"".join(self._headers))

    def _require_short_head(self) -> None:
        if self._head_bytes + self._unparsed_bytes > bounds.HEADER_BYTES:
            raise BadRequest("The URL and the headers are over 64 KiB.")

    # The parser calls the methods below.

    def on_message_begin(self) -> None:
        self._url, self._chunked = b"", False
        self._headers: list[bytes] = []
        self._head_bytes = 0

    def on_url(self, part: bytes) -> None:
        self._url += part

    def on_header(self, name: bytes, value: bytes) -> None:
        self._head_bytes += _HEADER_OVERHEAD
        # The parser refuses an encoding that is not chunked, but may ignore an empty one.
        if (name := name.lower()) == b"transfer-encoding" and value.strip():
            self._chunked = True
        if name != b"upgrade":
            self._headers.append(b"%s: %s\r\n" % (name, value))

    def on_headers_complete(self) -> None:
        if not self._parser.should_upgrade():
            head = self._head()
            self._head_bytes, self._unparsed_bytes = self._head_bytes + len(head), 0
            self._require_short_head()
            self._output.append(head)
            self.unanswered.append(_REQUEST_BYTES + self._head_bytes)
            self._head_bytes, self._headers, self.in_body = 0, [], True

    def on_body(self, part: bytes) -> None:
        self._unparsed_bytes = 0
        self._output.append(b"%x\r\n%s\r\n" % (len(part), part) if self._chunked else part)
        # Only the call that is running reserves memory for its body.
        if len(self.unanswered) > 1:
            self.unanswered[-1] += len(part)

    def on_message_complete(self) -> None:
        if not self._parser.should_upgrade():
            if self._chunked:
                self._output.append(b"0\r\n\r\n")
            self._unparsed_bytes, self.in_body = 0, False
            self.on_message_begin()
