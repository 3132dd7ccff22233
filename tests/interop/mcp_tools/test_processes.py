"""Whom `runwatch mcp` acts as, where it listens, and how it stops."""

import json
import signal

import httpx2
import pytest

from runwatch import AsyncClient, Error
from runwatch.mcp.http import require_tokens, serve_http
from runwatch.mcp.offer import Offer
from tests.client.piped import Piped, runwatch_command
from tests.interop.mcp_tools.agents import bearer, http_process, over_http
from tests.support.servers import clean_environment, eventually, run_command

pytestmark = pytest.mark.slow

each_era = pytest.mark.parametrize("mode", ["auto", "legacy"])

HELLO = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "initialize",
    "params": {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    },
}


@each_era
@pytest.mark.parametrize(
    "header", [None, b"Bearer", b"Bearer wrong", b"Bearer \xe9", b"Basic YQ=="]
)
def test_the_gateways_own_token_is_never_lent_out(portal, gateway, acme, mode, header):
    id = acme.add(generation={})
    with over_http(portal, gateway.url, mode, header and {"Authorization": header}) as agent:
        refusal = agent.refusal("generation_status", taskId=id, action="cancel")
    assert refusal.startswith("BAD_TOKEN")
    assert "Authorization: Bearer TOKEN" in refusal
    assert not acme.get(id).cancel_requested


@each_era
def test_isolated_callers_at_once_each_act_as_their_own_token(portal, gateway, guarded, acme, mode):
    id, tokens = acme.add(generation={}), guarded.tokens
    with (
        over_http(portal, gateway.url, mode, {"authorization": f"bearer  {tokens.acme}"}) as owner,
        over_http(portal, gateway.url, mode, bearer(tokens.reader)) as reader,
        over_http(portal, gateway.url, mode, bearer(tokens.globex)) as stranger,
    ):
        waiting = reader.start("wait_images", {"taskId": id})
        assert "NOT_FOUND" in stranger.refusal("generation_status", taskId=id)
        refusal = reader.refusal("generation_status", taskId=id, action="cancel")
        assert refusal.startswith("NOT_ALLOWED: this needs a token with the permission cancel")
        owner.call("generation_status", taskId=id, action="cancel")
        assert reader.answer_of("wait_images", waiting)["status"] == "cancelled"
    assert acme.get(id).cancel_detail.actor == "acme"


def test_a_session_does_not_remember_a_token(gateway, guarded, acme):
    call = {"name": "get_job", "arguments": {"id": acme.add(job={})}}
    request = {"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": call}
    token = bearer(guarded.tokens.acme)
    with httpx2.Client(trust_env=False, timeout=30) as http:
        opened = http.post(gateway.url, json=HELLO, headers=token)
        http.headers["Mcp-Session-Id"] = opened.headers["Mcp-Session-Id"]
        assert "queued" in http.post(gateway.url, json=request, headers=token).text
        assert "BAD_TOKEN" in http.post(gateway.url, json=request | {"id": 3}).text


@pytest.mark.parametrize(
    ("header", "status"),
    [({"Origin": "https://site.example"}, 403), ({"Host": "site.example"}, 421)],
)
def test_a_web_page_cannot_call_in(gateway, header, status):
    answer = httpx2.post(gateway.url, json=HELLO, headers=header, trust_env=False, timeout=30)
    assert answer.status_code == status


def test_nor_can_it_on_an_address_beyond_the_three_local_names(guarded, tmp_path):
    with (
        http_process(tmp_path, guarded.address, "127.0.0.2") as process,
        httpx2.Client(trust_env=False, timeout=30) as http,
    ):
        headers = [
            {"Origin": "https://site.example"},
            {"Origin": "null"},
            {"Host": "proxy.example"},
        ]
        answers = [http.post(process.url, json=HELLO, headers=header) for header in headers]
    assert [answer.status_code for answer in answers] == [403, 403, 200]


async def test_only_a_server_that_needs_tokens_is_offered_beyond_loopback(server, guarded):
    async with AsyncClient(guarded.address) as nobody:
        await require_tokens(nobody)
    # Not one of the names that count as local, and still this machine only.
    with pytest.raises(Error, match="runwatch token create"):
        await serve_http(AsyncClient(server.address, token="own"), "127.0.0.2:0", Offer())


@pytest.mark.parametrize("listen", ["8000", "localhost", "http://localhost:80", "127.0.0.1:70000"])
async def test_a_malformed_address_is_refused_with_the_right_form(guarded, listen):
    with pytest.raises(Error, match="write HOST:PORT"):
        await serve_http(AsyncClient(guarded.address), listen, Offer())


def test_a_token_flag_is_refused_with_http_not_ignored(guarded):
    flags = ("--http", "127.0.0.1:0", "--address", guarded.address, "--token", guarded.tokens.acme)
    refused = run_command("mcp", *flags, check=False)
    assert (refused.returncode, "leave out --token" in refused.stderr) == (2, True)


async def test_a_port_in_use_is_named(guarded):
    with pytest.raises(Error, match=f"cannot listen on {guarded.address}: Address already in use"):
        await serve_http(AsyncClient(guarded.address), guarded.address, Offer())


def test_sigterm_answers_open_waits_and_stops(portal, guarded, acme, tmp_path):
    token, arguments = bearer(guarded.tokens.acme), {"run_id": acme.add(), "wait_seconds": 120}
    with (
        http_process(tmp_path, guarded.address) as process,
        over_http(portal, process.url, "auto", token) as agent,
    ):
        waiting = agent.start("get_run", arguments)
        eventually(lambda: guarded.metric("runwatch_watchers") == 1)
        process.terminate()
        assert waiting.result(30).content[0].text.startswith("SHUTTING_DOWN")
        assert process.wait(30) == 0


@pytest.mark.parametrize("code", [0, -signal.SIGINT], ids=["end-of-input", "ctrl-c"])
def test_stdio_stops_in_the_middle_of_a_wait(guarded, acme, code):
    call = {"name": "get_run", "arguments": {"run_id": acme.add(), "wait_seconds": 120}}
    request = {"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": call}
    variables = {"RUNWATCH_ADDRESS": guarded.address, "RUNWATCH_TOKEN": guarded.tokens.acme}
    with Piped([*runwatch_command(), "mcp"], clean_environment(**variables)) as process:
        print(json.dumps(HELLO), json.dumps(request), sep="\n", file=process.stdin, flush=True)
        eventually(lambda: guarded.metric("runwatch_watchers") == 1, 60)
        process.send_signal(signal.SIGINT) if code else process.stdin.close()
        assert process.wait(30) == code
        assert "Traceback" not in process.stderr.read()
    eventually(lambda: guarded.metric("runwatch_watchers") == 0)
