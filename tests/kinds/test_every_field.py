"""Every field and enum value that the contract lets a response hold is seen in a real one."""

from datetime import UTC, datetime

import pytest
from google.protobuf.message import Message

from runwatch_server import admin
from tests.kinds.calls import claim, decide, ended, history, seconds
from tests.lifecycle import work as w
from tests.support.api import METHODS, Api, Stream
from tests.support.servers import eventually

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
            yield field.enum_type.values_by_number[content].name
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
                    responses = answer.until(lambda response: response.synced)
            self.filled.update(name for response in responses for name in filled(response))
            return answer

        return call


def run(api):
    lengths = ("max_runtime", "capacity_wait", "timeout")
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


def reads(api):
    api.GetGroup(group_id="g")
    api.CancelGroup(group_id="g")
    api.List(page_size=1)
    api.ListEvents(id="run", page_size=1)
    api.Watch(filter={"group_id": "g"})
    api.Watch(after_revision=0)


@pytest.mark.slow
def test_no_field_of_a_response_stays_unfilled(start_server, db):
    token = admin.create_token(db, "tester", [], [], [])
    server = start_server(db=db)
    with Recording(server.address, token=token) as api:
        for scene in (run, job, generation, reads):
            scene(api)
        server.kill()
        start_server("--keep-events", "0.01s", "--listen", server.address, db=db)
        eventually(lambda: api.ListEvents(id="run").truncated)

    expected = {name for method in METHODS.values() for name in promised(method.output_type)}
    assert "runwatch.v1.Lineage.source_refs" in expected
    assert expected - api.filled == set()
