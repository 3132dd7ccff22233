"""ReadLines: its filters, its followers and its refusals."""

import pytest

import runwatch
from runwatch.shared.errors import InvalidField, LimitExceeded, RevisionAhead
from tests.lifecycle import work as w
from tests.output.test_text import say
from tests.support.api import Api


def read(api, **fields):
    (response,) = api.ReadLines(id="op", **fields)
    return response


def texts(response):
    return [line.text for line in response.lines]


def test_each_stream_and_attempt_has_a_screen_of_its_own(api):
    spec = {"id": "op", "policy": {"max_attempts": 2, "retry_delay": {}}}
    token = api.Create(spec=spec, lease={}).claim_token
    say(api, "Load", claim_token=token)
    say(api, "\x1b[31m10%", stream="bar", claim_token=token)
    say(api, "ing\n", claim_token=token)
    api.report("op", w.RETRY, claim_token=token)
    say(api, "\x1b[A\r2%", stream="bar", claim_token=api.Claim().claim_token)
    found = [(x.text, x.attempt, x.unfinished, len(x.spans)) for x in read(api, before=9).lines]
    assert found == [("10%", 1, True, 1), ("Loading", 1, False, 0), ("2%", 2, True, 0)]
    assert texts(read(api, after=9, streams=["bar"])) == ["10%", "2%"]
    assert texts(read(api, before=9, contains="LOADING")) == ["Loading"]
    first = read(api, before=1, attempt=1)
    assert (texts(first), first.done, read(api).done) == (["Loading"], True, False)
    for refusal, fields in [
        (InvalidField, {"cursor": "1"}),
        (InvalidField, {"before": -1}),
        (LimitExceeded, {"after": 10_001}),
        (RevisionAhead, {"cursor": f"{'9' * 24}.0"}),
    ]:
        with pytest.raises(refusal, match=next(iter(fields))):
            read(api, **fields)


def test_a_follower_is_told_which_lines_have_changed(api):
    api.create("op")
    say(api, "old\nkept\n1%")
    with api.ReadLines(id="op", before=2, follow=True) as follower:
        first = next(follower)
        say(api, "\r2%")
        second = next(follower)
        assert (texts(first), texts(second)) == (["kept", "1%"], ["2%"])
        say(api, "\r\x1b[K")
        erased = next(follower)
        assert [*second.replaced, *erased.replaced] == [x.lines[-1].cursor for x in (first, second)]
        api.report("op", w.SUCCEED)
        assert [(texts(last), last.done) for last in follower] == [([], True)]


@pytest.mark.slow
def test_a_long_read_sends_heartbeats_which_the_client_skips(start_server):
    server = start_server("--idle-period", "0.01s")
    with Api(server.address, "default") as api, runwatch.Client(server.address) as rw:
        api.create("op")
        say(api, "needle\n", stream="stderr")
        say(api, "hay\n" * 50_000)
        *heartbeats, found = api.ReadLines(id="op", before=1, contains="needle")
        assert ({one.ByteSize() for one in heartbeats}, texts(found)) == ({0}, ["needle"])
        assert [chunk.text for chunk in rw.output("op", tail=10_000)][-1].endswith("hay\n")
