"""uvicorn must find the same requests in what the filter passes on as the filter did."""

import contextlib

import httptools
import pytest

from runwatch_server.transport.http.requests import BadRequest, RequestFilter

BODY = b"GET /inner HTTP/1.1\r\nupgrade: h2c\r\n\r\n"
PLAIN = b"content-length: %d\r\n\r\n%s" % (len(BODY), BODY)
CHUNKS = b"\r\n%x;a=b\r\n%s\r\n0\r\ntrailer: c\r\n\r\n" % (len(BODY), BODY)
OFFER = b"Connection: Upgrade\r\nUpgrade: h2c\r\n"


class Bodies(list):
    def on_message_begin(self):
        self.append(b"")

    def on_body(self, part):
        self[-1] += part


@pytest.mark.parametrize("step", [1, 7, 1000])
@pytest.mark.parametrize("offer", [b"", OFFER])
@pytest.mark.parametrize(
    "rest",
    [
        PLAIN,
        b"Transfer-Encoding: Chunked\r\n" + CHUNKS,
        b"transfer-encoding: gzip, chunked\r\n" + CHUNKS,
    ],
)
def test_bodies_are_kept_however_they_are_framed_and_split(rest, offer, step):
    sent, requests = (b"POST /a?b HTTP/1.1\r\n" + offer + rest) * 2, RequestFilter()
    passed = b"".join(requests.feed(sent[at : at + step]) for at in range(0, len(sent), step))
    httptools.HttpRequestParser(bodies := Bodies()).feed_data(passed)
    assert bodies == [BODY, BODY]
    assert (len(requests.unanswered), requests.in_body) == (2, False)


@pytest.mark.parametrize(
    "rest",
    [
        b"transfer-encoding: gzip\r\n\r\na",
        b"transfer-encoding: chunked\r\n" + PLAIN,
        b"content-length: 1\r\n" + PLAIN,
        b"a: b\r\n c\r\n" + PLAIN,
        b"a: b\n" + PLAIN,
        b"connection: upgrade\r\nupgrade : h2c\r\n" + PLAIN,
    ],
)
def test_a_request_whose_end_is_in_doubt_is_refused(rest):
    with pytest.raises(BadRequest):
        RequestFilter().feed(b"POST / HTTP/1.1\r\n" + rest)


def test_an_empty_encoding_is_refused_or_ignored():
    sent = b"POST / HTTP/1.1\r\ntransfer-encoding: \r\n" + PLAIN
    with contextlib.suppress(BadRequest):
        assert RequestFilter().feed(sent) == sent
