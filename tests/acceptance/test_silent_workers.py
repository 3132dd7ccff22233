"""A worker is listed for a minute after it was last heard, and is then forgotten."""

import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

from runwatch.testing import TemporaryServer
from tests.acceptance.test_workers import ask, listed, no_worker
from tests.support.altered import tuned
from tests.support.api import Api
from tests.support.servers import eventually

pytestmark = pytest.mark.slow


def test_a_worker_is_listed_for_a_minute_after_each_sign_of_life():
    with TemporaryServer() as server, Api(server.address) as api:
        session = secrets.token_hex(16)
        ask(api, "silent", filter={"names": ["a"]})
        ask(api, "renewing", filter={"names": ["b"]}, session={"id": session, "places": 1})
        api.create("held", name="c")
        token = ask(api, "beating", filter={"names": ["c"]}).claim_token
        api.create("a", name="a")
        first = listed(api)

        server.advance(50)
        assert listed(api) == first
        assert not no_worker(api, "a")
        api.RenewSession(session_id=session)
        api.Heartbeat(claim_tokens=[token])

        server.advance(11)
        assert listed(api).keys() == {"renewing", "beating"}
        assert no_worker(api, "a")

        server.advance(50)
        assert not listed(api)
        ask(api, "silent", filter={"names": ["a"]})
        assert listed(api)["silent"].started_at.seconds > first["silent"].started_at.seconds + 100


def test_waiting_claims_stay_listed_wherever_they_stand_in_line(db, start_server):
    server = start_server(db=db, command=tuned(claim_stretch_seconds=0.3))
    with Api(server.address) as api, ThreadPoolExecutor() as pool:
        waits = [pool.submit(ask, api, name, wait_seconds=30) for name in "ab"]

        def heard_again():
            return {n for n, it in listed(api).items() if it.last_heard_at != it.started_at}

        eventually(lambda: heard_again() == {"a", "b"})
        api.BatchCreate(specs=[{}] * 2)
        assert all(wait.result().claim_token for wait in waits)
