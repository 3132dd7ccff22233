"""`--http-user-header`, behind the manual's nginx."""

import json
import sqlite3
from contextlib import closing

import pytest

import runwatch
from tests.http.conftest import Site
from tests.support import nginx
from tests.support.servers import eventually, serving
from tests.support.web import Web, frame

pytestmark = pytest.mark.slow

ADA = "adä@example.com"
FLAG = "--http-user-header", " x-USER "


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("people")
    site = Site(folder / "runwatch.db", folder, *FLAG)
    site.token = site.issue("*", name="proxy")
    with serving(site):
        yield site


def test_every_change_behind_the_proxy_names_who_signed_in(db, tmp_path):
    site = Site(db, tmp_path, *FLAG)
    token = site.issue("*", name="proxy")
    with (
        serving(site),
        nginx.signing_in(site, token, tmp_path, ADA) as url,
        Web(url, "default") as web,
        runwatch.Client(site.address, token=token) as rw,
    ):
        assert web.post("/runwatch.v1.AccessService/WhoAmI", json={}).status_code == 401
        web.headers.update({"authorization": nginx.credentials(ADA), "x-user": "eve"})
        me = web.call("WhoAmI")
        assert (me["name"], me["onBehalfOf"]) == ("proxy", ADA)

        web.call("Grant", account="acme", points="10", requestId="grant")
        web.call("Create", spec={"id": "top", "groupId": "g", "account": "acme"})
        task = rw.create_generation("flux", parent="top", points_per_image="2")
        web.call("SetGroup", groupId="g", limits={"maxParallel": 2})
        web.call("Cancel", id="top", onBehalfOf="eve")
        web.call("Rerun", id="top")
        web.call("SetPrice", name="flux", pointsPerImage="3")
        rw.create_run("pay", id="asks")
        web.call("Report", id="asks", updates=[{"start": {}}])
        web.call("Report", id="asks", updates=[{"progress": {"current": 1}}])
        with Web(site.url, "default", token) as direct:
            for current in (2, 3):
                direct.call("Report", id="asks", updates=[{"progress": {"current": current}}])
        web.call(
            "Report", id="asks", updates=[{"requestApproval": {"key": "ok", "prompt": "Pay?"}}]
        )
        web.call("Decide", id="asks", key="ok", decision="DECISION_APPROVED", onBehalfOf="eve")

        def people(id):
            return [event.on_behalf_of for event in rw.events(id)]

        assert (people("top"), people(task.id)) == ([ADA] * 3, ["", ADA])
        assert people("asks") == ["", ADA, ADA, "", "", ADA, ADA]
        assert rw.get(task.id).cancel_detail.on_behalf_of == ADA
        assert rw.get("asks").run.approvals[0].on_behalf_of == ADA
        assert rw.group("g").changed_on_behalf_of == ADA
        moves = [(entry.kind, entry.on_behalf_of) for entry in rw.statement(account="acme")]
        assert moves == [("refund", ADA), ("charge", ""), ("grant", ADA)]
        assert any("SetPrice" in line and "@example.com" in line for line in site.log.splitlines())

        rw.purge(ids=[task.id])
        assert [entry.on_behalf_of for entry in rw.statement(account="acme")] == ["", "", ADA]


def test_only_a_token_names_a_person_and_a_ticket_shows_none(site, start_site, web):
    web.headers["x-user"] = "ada@example.com"
    web.call("Create", spec={"id": "a"})
    web.call("Cancel", id="a")
    with Web(site.url, web.workspace, web.call("CreateTicket", ids=["a"])["ticket"]) as holder:
        answer = holder.post(
            "/runwatch.v1.StatusService/Watch",
            content=frame(b'{"afterRevision": 0, "untilDone": true, "filter": {"ids": ["a"]}}'),
            headers={"content-type": "application/connect+json"},
        )
        assert (b"CAUSE_CANCEL" in answer.content, b"ada@" in answer.content) == (True, False)

    with Web(start_site(*FLAG).url) as anyone:
        anyone.headers["x-user"] = "eve"
        anyone.call("Create", spec={"id": "a"})
        assert "eve" not in json.dumps([anyone.call("WhoAmI"), anyone.call("Cancel", id="a")])


def test_a_change_is_logged_although_its_caller_has_given_up(site, web):
    web.headers["x-user"] = "hasty"
    with closing(sqlite3.connect(site.db)) as other:
        other.execute("BEGIN IMMEDIATE")
        web.headers["connect-timeout-ms"] = "300"
        price = {"name": "flux", "pointsPerImage": "3", "scope": {"workspace": web.workspace}}
        answer = web.post("/runwatch.v1.CreditService/SetPrice", json=price)
        assert answer.json()["code"] == "deadline_exceeded"
        del web.headers["connect-timeout-ms"]
    (line,) = eventually(lambda: [line for line in site.log.splitlines() if "hasty" in line])
    assert ("SetPrice" in line, "UNKNOWN" in line) == (True, True)


def test_without_the_header_a_request_names_the_person(web):
    web.call("Create", spec={"id": "a"})
    web.call("Cancel", id="a", onBehalfOf="finance")
    events = web.call("ListEvents", id="a")["events"]
    assert [event.get("onBehalfOf") for event in events] == [None, "finance"]
    web.headers["x-user"] = "a" * 257
    with pytest.raises(runwatch.LimitExceeded, match="user header is over 256"):
        web.call("Create", spec={})
