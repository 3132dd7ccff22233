"""A ticket shows some fields of the operations that it names, and nothing else, on any RPC."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from google.protobuf import json_format

from runwatch import BadToken, CallError, InvalidField, LimitExceeded, NotAllowed, NotFound
from runwatch.v1.operation_pb2 import Filter
from runwatch.v1.status_service_pb2 import GetResponse
from runwatch_server import admin
from runwatch_server.rpc.tickets.fields import hide
from tests.access.calls import call, requests, served_methods
from tests.http.test_connect import over_http
from tests.http.test_json import filled
from tests.kinds.test_every_field import filled as names_in
from tests.lifecycle import work as w
from tests.support.api import Api, events_of
from tests.support.servers import eventually
from tests.support.web import Web

OPEN = {"Get", "List", "Watch", "WaitImages", "ReadOutput", "ReadLines"}
SUBJECTS = {"ids": ["mine", "mine-task"], "group_id": "mine", "account": "mine"}
each_subject = pytest.mark.parametrize(
    "subject", [{k: v} for k, v in SUBJECTS.items()], ids=SUBJECTS
)


@pytest.fixture
def site(backend, request, site):
    return site if backend == "sqlite" else request.getfixturevalue("postgres_site")


@pytest.fixture
def holder(site, api):
    """Makes a ticket, and gives a connection that uses it."""
    opened = []

    def hold(**fields):
        opened.append(Api(site.address, token=(ticket := api.CreateTicket(**fields).ticket)))
        opened[-1].ticket = ticket
        return opened[-1]

    yield hold
    for connection in opened:
        connection.channel.close()


def stock(api, id):
    spec = {"group_id": id, "account": id, "name": "confidential", "tags": {"a": "confidential"}}
    api.create(id, **spec, input={"string_value": "confidential"})
    api.Append(id=id, chunks=[{"text": "hello"}, {"text": "confidential", "stream": "stderr"}])
    api.create(f"{id}-task", **spec, generation={"image_count": 2})
    api.report(f"{id}-task", w.image(0, url="https://cdn.test/a", revised_prompt="confidential"))


def shown(answer):
    refused = isinstance(answer, CallError)
    return f"{answer.reason} {answer} {answer.metadata}" if refused else str(answer)


@pytest.mark.slow
@each_subject
def test_isolated_on_every_rpc(site, api, web, holder, subject):
    stock(api, "mine"), stock(api, "theirs")
    with Api(site.address, f"{api.workspace}-other", site.token) as elsewhere:
        elsewhere.create("mine", group_id="mine", account="mine")
        elsewhere.report("mine", {"progress": {"message": "confidential"}})
    before, ticket = api.list(), holder(**subject, streams=["stdout"]).ticket
    with grpc.insecure_channel(site.address) as channel:
        methods = served_methods(channel)

        def answers(id, scope=None):
            asked = requests(id, scope=scope) | {"List": {"filter": {"ids": [id]}, "scope": scope}}
            found = {}
            for name, method in methods.items():
                found[name] = shown(call(channel, method, asked[name], f"Bearer {ticket}"))
                there = shown(over_http(web, method, asked[name], "json", ticket))
                assert re.sub(r"\d+", "", there) == re.sub(r"\d+", "", found[name])
                assert "confidential" not in there
            return found

        mine = answers("mine")
        assert {name for name in mine if not mine[name].startswith("NOT_ALLOWED")} == OPEN
        assert 'id: "mine"' in mine["Get"] + mine["List"]
        assert "cdn.test" in mine["WaitImages"]
        assert "hello" in mine["ReadOutput"]
        assert "hello" in mine["ReadLines"]
        theirs = answers("theirs")
        assert theirs == answers("absent")
        assert {theirs[name].split()[0] for name in OPEN - {"List"}} == {"NOT_FOUND"}
        assert "operations" not in theirs["List"]
        abroad = answers("mine", {"workspace": elsewhere.workspace, "environment": "main"})
        assert {answer.split()[0] for answer in abroad.values()} == {"NOT_ALLOWED"}
    assert api.list() == before


@each_subject
def test_with_no_filter_a_ticket_sees_all_that_it_names(api, holder, subject):
    stock(api, "mine"), stock(api, "theirs")
    user, everywhere = holder(**subject), {"workspace": "*", "environment": "*"}
    assert {one.id for one in user.List(scope=everywhere).operations} == {"mine", "mine-task"}
    with user.Watch(scope=everywhere) as watch:
        snapshot = events_of(watch.until(lambda response: response.synced))
        assert [event.operation.id for event in snapshot] == ["mine", "mine-task"]
        api.report("theirs", w.PROGRESS), api.report("mine", w.PROGRESS, w.spend("1"))
        (event,) = events_of(watch.until(lambda response: response.events))
    assert (event.operation.id, event.operation.progress.current) == ("mine", 1)
    assert event.actor == event.operation.cost_usd == ""


def test_filters_on_hidden_fields_and_unlisted_output_are_not_allowed(api, holder):
    stock(api, "mine")
    user, allowed = holder(account="mine", streams=["stdout"]), set()
    for name, value in filled(Filter.DESCRIPTOR).items():
        try:
            user.List(filter={name: ["mine"] if name == "ids" else value})
            allowed.add(name)
        except NotAllowed:
            with pytest.raises(NotAllowed):
                next(user.Watch(filter={name: value}))
    assert allowed == {"ids", "kinds", "states", "done", "ended_after", "ended_before"}
    assert len(user.list(account="mine")) == 2
    for reader, fields in [
        (user, {"streams": ["stdout", "stderr"]}),
        (user, {"with_points": True}),
        (holder(account="mine"), {}),
    ]:
        with pytest.raises(NotAllowed):
            next(reader.ReadOutput(id="mine", **fields))


def test_only_listed_fields_are_shown():
    def seen(with_results):
        response = GetResponse(**filled(GetResponse.DESCRIPTOR))
        hide(response, with_results)
        return {name.removeprefix("runwatch.v1.") for name in names_in(response) if "." in name}

    times = "created_at started_at ended_at updated_at state_changed_at"
    lists = {
        "GetResponse": "operation",
        "Operation": "id kind state done revision ended_revision progress failure generation "
        + times,
        "Progress": "current total message",
        "Failure": "code",
        "Generation": "images failed_images image_progress delivery_status",
        "Image": "index url mime_type width height sha256 expires_at link_expires_at expired "
        "delivery_status",
        "FailedImage": "index failure",
        "ImageProgress": "total ready failed pending",
    }
    assert seen(False) == {f"{type}.{name}" for type in lists for name in lists[type].split()}
    extra = {name for name in seen(True) - seen(False) if not name.startswith("Artifact.")}
    assert extra == {"Operation.result", "Operation.artifacts"}


def test_results_are_shown_on_request(api, holder):
    api.create("a")
    api.report("a", w.ARTIFACT, w.SUCCEED)
    assert not holder(ids=["a"]).get("a").HasField("result")
    seen = json_format.MessageToDict(holder(ids=["a"], with_results=True).get("a"))
    assert (seen["result"], seen["artifacts"]) == ("done", [w.ARTIFACT["artifact"]])


@each_subject
def test_no_ticket_gets_another_customers_tombstone(api, holder, subject):
    stock(api, "mine"), stock(api, "theirs")
    api.Cancel(id="theirs")
    api.Purge(filter={"ids": ["theirs"]})
    api.CancelGroup(group_id="mine")
    api.report("mine-task", {"cancelled": {}})
    watch = {"after_revision": 0, "until_done": True}
    assert any(event.purged for event in events_of(api.Watch(filter={"account": "mine"}, **watch)))
    events = events_of(holder(**subject).Watch(**watch))
    assert {event.operation.id for event in events} == {"mine", "mine-task"}


def test_a_ticket_goes_in_a_url_and_a_token_does_not(site, api):
    stock(api, "mine")
    api.CancelGroup(group_id="mine")
    api.report("mine-task", {"cancelled": {}})
    ticket = api.CreateTicket(account="mine", streams=["stdout"]).ticket
    with Web(site.url) as web:
        (event, *_) = web.hear("/events", id="mine", until_done=1, ticket=ticket)
        assert event.data["operation"]["state"] == "STATE_CANCELLED"
        assert web.hear("/output", id="mine", ticket=ticket)[0].data["text"] == "hello"
        damaged = ticket[:30] + "AB"[ticket[30] == "A"] + ticket[31:]
        for wrong in (site.token, damaged, ticket[:-2], "rwt_", "rwt_é"):
            assert web.get("/events", params={"ticket": wrong}).status_code == 401
    assert ticket not in site.log
    assert site.token not in site.log


def test_a_bad_ticket_does_not_pass_for_no_token(open_site, workspace):
    with Api(open_site.address, workspace) as api:
        api.create("a"), api.create("b")
        ticket = api.CreateTicket(ids=["a"]).ticket
    with Api(open_site.address, token=ticket) as user, pytest.raises(NotFound):
        user.get("b")
    with Api(open_site.address, token=ticket[:-2]) as user, pytest.raises(BadToken):
        user.get("b")


@pytest.mark.parametrize(
    ("fields", "error", "cause"),
    [
        ({}, InvalidField, "exactly one"),
        ({"ids": ["a"], "account": "b"}, InvalidField, "exactly one"),
        ({"ids": ["a b"]}, InvalidField, r"ids\[0\]"),
        ({"account": "a", "ttl": {}}, InvalidField, "over 0"),
        ({"account": "a", "ttl": {"seconds": 86_401}}, LimitExceeded, "24 hours"),
        ({"ids": [f"{n:036}" for n in range(100)]}, LimitExceeded, "name a group"),
    ],
)
def test_a_bad_order_is_refused(api, fields, error, cause):
    with pytest.raises(error, match=cause):
        api.CreateTicket(**fields)


def test_a_ticket_lasts_15_minutes_and_the_longest_fits_into_grpcs_headers(api, holder):
    assert api.CreateTicket(account="a").expires_at.seconds == pytest.approx(
        time.time() + 900, abs=60
    )
    assert holder(ids=[f"{n:036}" for n in range(75)]).list() == []


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["ttl", "revoked", "expired"])
def test_a_ticket_ends_with_its_open_calls(site, api, workspace, ending):
    api.create("a")
    token = site.issue(workspace, name=workspace, seconds=2 if ending == "expired" else None)
    with Api(site.address, token=token) as issuer:
        ttl = {"seconds": 2} if ending == "ttl" else None
        made = issuer.CreateTicket(ids=["a"], streams=["stdout"], ttl=ttl)
    assert (made.expires_at.seconds < time.time() + 3) == (ending != "revoked")
    with (
        Api(site.address, token=made.ticket) as user,
        Web(site.url) as web,
        ThreadPoolExecutor() as pool,
    ):
        calls = [
            pool.submit(user.get, "a", wait_seconds=120),
            pool.submit(list, user.Watch()),
            pool.submit(list, user.ReadOutput(id="a", follow=True)),
        ]
        with web.listen("/events", ticket=made.ticket) as blocks:
            assert next(blocks).data["operation"]["id"] == "a"
            if ending == "revoked":
                eventually(lambda: site.metric("runwatch_watchers") >= 4)
                admin.revoke_token(site.db, workspace)
            assert [type(one.exception(8)) for one in calls] == [BadToken] * 3
            assert list(blocks)[-1].data["reason"] == "BAD_TOKEN"
        with pytest.raises(BadToken):
            user.get("a")


@pytest.mark.slow
def test_any_replica_takes_a_ticket_until_the_key_is_rotated(postgres, start_site):
    db = postgres.create_database()
    first, second = start_site(db=db), start_site(db=db)
    with Api(first.address, token=first.issue()) as api:
        api.create("a")
        with Api(second.address, token=api.CreateTicket(ids=["a"]).ticket) as user:
            watch = user.Watch()
            assert next(watch).events[0].operation.id == "a"
            admin.rotate_ticket_key(db)
            with pytest.raises(BadToken):
                list(watch)
