"""A session on the HTTP port."""

import json
import secrets
from contextlib import contextmanager

import pytest

from tests.support.api import METHODS
from tests.support.clock import wait_for_timers
from tests.support.web import frame, frames, path_of


@contextmanager
def opened(web, **request):
    """Gives the notices of each response of a stream."""
    path, body = path_of(METHODS["OpenSession"]), frame(json.dumps(request).encode())
    headers = {"content-type": "application/connect+json"}
    with web.stream("POST", path, content=body, headers=headers) as response:
        yield (json.loads(text).get("notices", []) for _, text in frames(response))


@pytest.mark.slow
def test_a_stream_brings_notices_and_keeps_leases_until_its_caller_hangs_up(api, web):
    session = secrets.token_hex(16)
    with opened(web, sessionId=session) as stream:
        assert next(stream) == []
        claim = {"lease": {"duration": "1s"}, "session": {"id": session}}
        token = web.call("Create", spec={"id": "a"}, **claim)["claimToken"]
        wait_for_timers(api, 1.2)
        web.call("Cancel", id="a")
        (notice,) = next(stream)
        assert (notice["claimToken"], notice.get("lost", False)) == (token, False)
        assert notice["operation"]["cancelRequested"]
    assert api.get("a", wait_seconds=10).done
    assert web.call("RenewSession", sessionId=session, claimTokens=[token])["lostTokens"] == [token]
