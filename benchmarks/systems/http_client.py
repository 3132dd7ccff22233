"""An HTTP/1.1 client that costs so little that the server sets the pace. httpx would not."""

import asyncio

import httptools

JSON, PROTO = b"application/json", b"application/proto"


class Connection(asyncio.Protocol):
    @classmethod
    async def open(cls, address, token, stack):
        """Connects, until `stack` is closed."""
        host, port = address.split(":")
        transport, self = await asyncio.get_running_loop().create_connection(cls, host, int(port))
        stack.callback(transport.abort)
        self._transport = transport
        self._headers = f"host: {address}\r\nauthorization: Bearer {token}\r\n".encode()
        return self

    def __init__(self):
        self._parser = httptools.HttpResponseParser(self)
        self.data_received = self._parser.feed_data
        self._answer, self._body, self._on_block = None, b"", None

    def post(self, path, content_type, body):
        """A future of the answer's body."""
        self._answer = asyncio.get_running_loop().create_future()
        self._transport.write(
            b"POST %s HTTP/1.1\r\n%scontent-type: %s\r\ncontent-length: %d\r\n\r\n%s"
            % (path, self._headers, content_type, len(body), body)
        )
        return self._answer

    def listen(self, target, on_block):
        """Calls `on_block` with each of a stream's Server-Sent Events."""
        self._on_block = on_block
        self._transport.write(b"GET %s HTTP/1.1\r\n%s\r\n" % (target, self._headers))

    def on_body(self, part):
        self._body += part
        if self._on_block:
            *blocks, self._body = self._body.split(b"\n\n")
            for block in blocks:
                self._on_block(block)

    def on_message_complete(self):
        body, self._body = self._body, b""
        assert self._parser.get_status_code() == 200, body
        self._answer.set_result(body)

    def connection_lost(self, error):
        if self._answer and not self._answer.done():
            self._answer.set_exception(error or ConnectionResetError())
