"""Every field and enum value that the contract lets a response hold is seen in a real one."""

from datetime import UTC, datetime

import pytest
from google.protobuf.json_format import ParseDict
from google.protobuf.message import Message

from runwatch.v1.access_service_pb2 import WhoAmIResponse
from runwatch_server import admin
from runwatch_server.features.output.lines.page import MARKS_A_CHUNK
from tests.kinds.calls import claim, decide, ended, history, seconds
from tests.lifecycle import work as w
from tests.support.api import METHODS, Api, Stream
from tests.support.receivers import FLAGS, Receiver
from tests.support.servers import eventually, free_port
from tests.support.web import Web

PAST = datetime(2020, 1, 1, tzinfo=UTC)
FAILURE = {"code": "flaky", "message": "It broke.", "retryable": True, "next_action": "Retry."}


def _ours(descriptor):
    return descriptor and descriptor.file.package == "runwatch.v1"


def promised(message_type):
    for field in message_type.fields:
        yield field.full_name
        if _ours(field.enum_type):
            yield from (value.name for value in field.enum_type.values if value.number)
        elif _ours(field.message_type) and not field.message_type.GetOptions().map_entry:
            yield from promised(field.message_type)


def filled(message):
    for field, content in message.ListFields():
        yield field.full_name
        if _ours(field.enum_type):
            for number in [content] if isinstance(content, int) else content:
                yield field.enum_type.values_by_number[number].name
        elif _ours(field.message_type) and not field.message_type.GetOptions().map_entry:
            for part in [content] if isinstance(content, Message) else content:
                yield from filled(part)


class Recording(Api):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.filled = set()

    def __getattr__(self, name):
        rpc = super().__getattr__(name)

        def call(**fields):
            answer = rpc(**fields)
            responses = [answer]
            if isinstance(answer, Stream):
                with answer:
                    responses = answer.until(lambda response: getattr(response, "synced", True))
            self.filled.update(name for response in responses for name in filled(response))
            return answer

        return call


def run(api):
    lengths = ("max_runtime", "capacity_wait", "timeout", "stall_timeout")
    policy = {"max_attempts": 2, "budget_usd": "9"} | dict.fromkeys(lengths, seconds(600))
    spec = {"id": "run", "name": "tool", "group_id": "g", "tags": {"team": "red"}}
    spec |= {"input": {"bool_value": True}, "policy": policy}
    token = api.Create(spec=spec, lease={"worker": "a"}).claim_token
    file = {"name": "log", "url": "s3://log", "mime_type": "text/plain", "size_bytes": 1}
    updates = {"progress": {"current": 1, "total": 2, "message": "half"}}, w.CHECKPOINT
    updates += {"artifact": file | {"sha256": "ab"}}, w.ask(timeout=seconds(600))
    api.report("run", *updates, claim_token=token)
    decide(api, "run", comment="Fine.", on_behalf_of="ops")
    api.report("run", {"fail": FAILURE}, claim_token=token)
    api.report("run", w.REQUEUE, claim_token=api.Create(spec=spec, lease={}).claim_token)
    held = claim(api, "run").claim_token
    api.Cancel(id="run", reason="wrong data", on_behalf_of="ops")
    api.Heartbeat(claim_tokens=[token, held])
    reports = [{"id": "run", "updates": [w.SUCCEED], "claim_token": t} for t in (token, held)]
    api.BatchReport(reports=reports)
    api.get("run")
    api.create("rejected", run={"approval": {"key": "pay"}})
    decide(api, "rejected", "REJECTED")
    api.create("optional", run={"approval": {"key": "pay", "optional": True}})


def job(api):
    api.BatchCreate(specs=[{"id": "job", "job": {}}])
    for reason in ("NO_CAPACITY", "BUDGET", "MAX_PARALLEL"):
        api.report("job", {"requeue": {"reason": f"QUEUE_REASON_{reason}"}})
    api.report("job", w.up("2", "node"))
    api.report("job", w.exit_with(0))
    api.create("late", job={}, policy={"timeout": seconds(0.01)})
    ended(api, "late")
    history(api, "late")


def generation(api):
    api.Grant(points="100", request_id="payment")
    size = {"mime_type": "image/png", "width": 64, "height": 64}
    order = {"isolate": True, "output_contract": size, "parameters": {"seed": 1}}
    api.create("cut", generation=order | {"lineage": {"parent_id": "p", "source_refs": ["p.0"]}})
    times = dict.fromkeys(("expires_at", "link_expires_at", "retained_until"), PAST)
    api.report("cut", w.image(0, url="u", sha256="ab", revised_prompt="A cat.", **size, **times))
    for id, updates in {"part": [w.image(0), w.FAIL], "none": [w.CANCELLED]}.items():
        api.create(id, group_id="g", generation={"image_count": 2, "points_per_image": "1"})
        api.WaitImages(id=id)
        api.report(id, *updates)
    api.get("part")
    api.WaitImages(id="part")
    api.GetBalance()
    api.GetReceiptKeys()


def output(api):
    api.create("chatty")
    api.Append(
        id="chatty", chunks=[{"text": "a" * 2000}], points=[{"name": "n", "step": 1, "value": 1}]
    )
    api.report("chatty", w.SUCCEED)
    api.ReadLines(id="chatty", before=1)
    api.ReadOutput(id="chatty", with_points=True)
    api.GetMetrics(id="chatty")
    for id in ("bulky-1", "bulky-2"):
        api.create(id, input={"string_value": "x" * 300_000})
    api.Compare(filter={"ids": ["chatty", "bulky-1", "bulky-2"]})


def lines(api):
    token = api.Create(spec={"id": "drawn"}, lease={}).claim_token
    for text in ("a\nb\n\x1b[1mc", "\rd"):
        api.Append(id="drawn", claim_token=token, chunks=[{"text": text}])
    api.ReadLines(id="drawn", before=1)
    api.ReadLines(id="drawn", cursor=f"{MARKS_A_CHUNK}.0")


def limits(api):
    api.SetGroup(group_id="capped", limits={"max_parallel": 1, "budget_usd": "1", "size": 9})
    member = {"group_id": "capped", "priority": 1}
    specs = [{"id": id, "locks": ["disk"], **member} for id in ("first", "second")]
    api.BatchCreate(specs=specs, trace_context={"traceparent": "00-1-2-01", "tracestate": "a=b"})
    (held,) = api.BatchClaim(filter={"group_id": "capped"}).claims
    api.Create(spec=member, lease={"worker": "w"})
    api.BatchGet(ids=["second", "missing"])
    api.GetGroup(group_id="capped")
    api.report("first", w.spend("2"), w.SUCCEED, claim_token=held.claim_token)
    api.Rerun(id="first")
    history(api, "first")
    api.CancelGroup(group_id="capped", close=True)
    large = [{"input": {"string_value": "x" * 900_000}}] * 2
    api.BatchGet(ids=api.BatchCreate(specs=large).ids)


def stopping(api):
    api.SetGroup(group_id="held", limits={"paused": True})
    spec = {"id": "stopping", "locks": ["x"], "policy": {"budget_usd": "1"}}
    for update in (w.REQUEUE, w.spend("1")):
        token = api.Create(spec=spec, lease={}).claim_token
        api.Append(id="stopping", claim_token=token, chunks=[{"text": "a"}])
        api.report("stopping", update, claim_token=token)
    api.report("stopping", w.spend("2"), claim_token=token)
    api.ReadOutput(id="stopping")
    api.Rerun(id="stopping")
    api.create("both", locks=["x", "y"])
    api.Claim(filter={"ids": ["both"]})
    api.create(locks=["y"])


def money(api):
    for account in ("a", "b"):
        api.Grant(points="3", account=account, request_id=account)
    api.create("paid", account="a", generation={"points_per_image": "2"})
    api.report("paid", w.spend("1"), w.image(0))
    api.report("paid", w.image(0))
    api.BatchReport(reports=[{"id": "paid", "updates": [w.image(0)]}])
    api.Refund(id="paid", reason="blurry", request_id="refund")
    api.Adjust(id="paid", usd="1", reason="forgotten", request_id="adjust")
    api.Debit(account="a", points="3", request_id="debit")
    history(api, "paid")
    api.ListEntries(account="a", page_size=3)
    api.ListEntries(account="b")
    api.ListBalances(page_size=1)
    api.GetOverview()
    api.GetUsage(group_by=["day"])
    api.create("ancient", job={}, name="n" * 256)
    api.report("ancient", w.up("1", at=datetime(1990, 1, 1, tzinfo=UTC)), w.exit_with(0))
    api.GetUsage(group_by=["day", "name"])
    api.Purge(filter={"account": "a"})
    api.Purge(filter={"ids": ["optional"]})


def customers(api):
    for name in ("flux", "sdxl"):
        api.SetPrice(name=name, points_per_image="2.5")
    api.ListPrices(page_size=1)
    api.SetAccount(account="*", max_parallel=5)
    for account in ("c", "d"):
        api.SetAccount(account=account, max_parallel=1)
    api.Create(spec={"id": "admitted", "account": "c"}, lease={})
    api.get(api.create("capped", account="c").id)
    api.ListAccounts(page_size=1)
    api.Cancel(id="capped")


def trees(api):
    api.SetGroup(group_id="spent", limits={"budget_usd": "0"})
    api.BatchCreate(
        specs=[{"id": "root", "group_id": "spent"}, {"id": "leaf", "parent_id": "root"}]
    )
    api.report("root", w.spend("1"), w.SUCCEED)
    api.get("leaf")
    api.Cancel(id="root")
    for filter in ({"parent_id": "root", "root_id": "root"}, {"roots_only": True}):
        api.DeleteWebhook(id=api.CreateWebhook(url="http://127.0.0.1:1", filter=filter).webhook.id)


def webhooks(api):
    filter = {"ids": ["hooked"], "kinds": ["KIND_RUN"], "names": ["n"], "group_id": "h"}
    filter |= {"states": ["STATE_FAILED"], "tags": {"a": "b"}, "done": True, "account": "c"}
    with Receiver() as receiver:
        ids = [api.CreateWebhook(url=receiver.url, filter=filter).webhook.id for _ in range(2)]
        receiver.answer = lambda request: (410, {})
        api.create("hooked", name="n", group_id="h", tags={"a": "b"}, account="c")
        api.report("hooked", w.FAIL)
        eventually(lambda: all(webhook.disabled for webhook in api.ListWebhooks().webhooks))
        api.ListDeliveries(webhook_id=ids[0])
        receiver.answer = receiver.hang
        api.Redeliver(webhook_id=ids[0])
        api.ListDeliveries(webhook_id=ids[0])
        receiver.released.set()
        api.RotateWebhookSecret(id=ids[0])
        api.ListWebhooks(page_size=1)
        ids.append(
            api.CreateWebhook(url=receiver.url, types=["operation.state_changed"]).webhook.id
        )
        api.BatchCreate(specs=[{}, {}])
        delivered = {"webhook_id": ids[-1], "state": "DELIVERY_STATE_DELIVERED", "page_size": 1}
        eventually(lambda: api.ListDeliveries(**delivered).next_page_token)
        for id in ids:
            api.DeleteWebhook(id=id)


def workers(api):
    api.get(api.create(name="unwanted").id)
    session = {"id": "s" * 16, "places": 2}
    api.BatchCreate(specs=[{"id": id, "name": "wanted"} for id in ("lost", "asked")])
    claims = api.BatchClaim(
        filter={"names": ["wanted"]}, session=session, lease={"worker": "s"}, max_count=2
    ).claims
    lost, asked = tokens = [claim.claim_token for claim in claims]
    api.report("lost", w.SUCCEED, claim_token=lost)
    api.Cancel(id="asked")
    api.OpenSession(session_id=session["id"], claim_tokens=tokens)
    api.RenewSession(session_id=session["id"], claim_tokens=tokens, waiting=1, draining=True)
    api.ListWorkers()
    api.ListWorkers(page_size=1)
    api.report("asked", w.CANCELLED, claim_token=asked)


def signed_in(api, web):
    """Only a call over HTTP can name the person whom a proxy has signed in."""
    web.headers["x-user"] = "ada"
    api.filled.update(filled(ParseDict(web.call("WhoAmI"), WhoAmIResponse())))
    web.call("Grant", account="e", points="1", requestId="signed-in")
    api.ListEntries(account="e")
    web.call("SetGroup", groupId="g", limits={"maxParallel": 9})


def reads(api):
    api.WhoAmI()
    api.CreateTicket(group_id="g")
    api.GetGroup(group_id="g")
    api.CancelGroup(group_id="g")
    api.Purge(filter={"ids": [api.Cancel(id=api.create(group_id="g").id).operation.id]})
    api.GetGroup(group_id="g")
    api.List(page_size=1)
    api.ListEvents(id="run", page_size=1)
    api.Watch(filter={"group_id": "g"})
    api.Watch(after_revision=0)


@pytest.mark.slow
def test_no_field_of_a_response_stays_unfilled(start_server, db):
    token = admin.create_token(db, "tester", [], [], ["*", "admin"], seconds=3600)
    address = f"127.0.0.1:{free_port()}"
    http = "--http-listen", address, "--http-user-header", "x-user"
    server = start_server("--max-output", "1kB", *FLAGS, *http, db=db)
    with Recording(server.address, token=token) as api:
        for scene in (
            run,
            job,
            generation,
            output,
            lines,
            limits,
            stopping,
            money,
            trees,
            webhooks,
        ):
            scene(api)
        customers(api)
        workers(api)
        with Web(f"http://{address}", token=token) as web:
            signed_in(api, web)
        reads(api)
        server.kill()
        start_server("--keep-events", "0.01s", "--listen", server.address, db=db)
        eventually(lambda: api.ListEvents(id="run").truncated)

    expected = {name for method in METHODS.values() for name in promised(method.output_type)}
    assert "runwatch.v1.Lineage.source_refs" in expected
    # Only an upgrade makes an opening entry, a webhook's filter has no times, and
    # tests/ops/test_clock.py steps the clock. This server keeps too little text to fold a line.
    # A point's `advance` is input only.
    unfilled = {
        "ENTRY_KIND_OPENING",
        "runwatch.v1.Line.continued",
        "runwatch.v1.Point.advance",
        *(f"runwatch.v1.{name}.clock_step" for name in ("Attempt", "Machine")),
        *(f"runwatch.v1.Filter.ended_{s}" for s in ("after", "before")),
    }
    assert expected - api.filled == unfilled
