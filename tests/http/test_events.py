"""/events and /output."""

import asyncio
from itertools import islice
from types import SimpleNamespace

import pytest

from runwatch.v1.event_pb2 import Event
from runwatch.v1.status_service_pb2 import WatchRequest
from runwatch_server import admin
from runwatch_server.common.record_pb2 import RawWatchResponse
from runwatch_server.transport.http import event_json, sse
from tests.lifecycle import work as w
from tests.support.servers import eventually
from tests.support.web import Web, blocks_of, refusal


def ids_of(blocks):
    return [block.data["operation"]["id"] for block in blocks if block.data and not block.event]


def test_a_snapshot_has_no_id_until_it_is_whole(api, web):
    large = {"generation": {"parameters": {"text": "x" * 200_000}}, "group_id": "g"}
    ids = api.BatchCreate(specs=[large] * 8).ids
    api.CancelGroup(group_id="g")
    *snapshot, done = web.hear("/events", group="g", until_done="true")
    assert ids_of(snapshot) == ids
    assert {block.data["cause"] for block in snapshot} == {"CAUSE_SNAPSHOT"}
    assert [bool(block.id) for block in snapshot] == [False] * 7 + [True]
    assert done.event == "done"


def test_a_state_is_read_as_the_command_line_reads_it(api, web):
    api.BatchCreate(specs=[{"id": id, "group_id": "g"} for id in "ab"])
    api.report("a", w.SUCCEED)
    api.Cancel(id="b")
    for state in ("canceled", "STATE_CANCELLED", " Canceled,timeout,Timed out,awaiting"):
        assert ids_of(web.hear("/events", group="g", state=state, until_done="true")) == ["b"]


def response(*revisions, **fields):
    events = [Event(revision=revision).SerializeToString() for revision in revisions]
    return RawWatchResponse(events=events, log_id="log", **fields)


SYNCED = {"revision": 9, "synced": True}


@pytest.mark.parametrize(
    "responses",
    [
        [response(1), response(), response(7, 8), response(**SYNCED)],
        [response(), response(1), response(7, 8, **SYNCED)],
        [response(1, revision=5), response(7, revision=7), response(8, **SYNCED)],
    ],
)
async def test_the_first_id_is_on_the_last_event_before_synced(responses):
    encoder = sse.WatchEncoder(WatchRequest(), event_json.EventJson(SimpleNamespace(purges=0)))
    responses = [*responses, response(10, 11, revision=11, synced=True)]
    texts = [await encoder.encode(one, 0) for one in responses]
    assert not any(b"id:" in text for text in texts[:-2])
    heard = [(b.data["revision"], b.id) for b in blocks_of(b"".join(texts).decode().splitlines())]
    assert heard == [("1", None), ("7", None), ("8", "9:log"), ("10", "10:log"), ("11", "11:log")]


@pytest.mark.slow
def test_a_refusal_in_a_snapshot_is_an_event_of_its_own_and_gives_no_cursor(site, api, workspace):
    large = {"generation": {"parameters": {"text": "x" * 900_000}}}
    for _ in range(12):
        api.create(**large)
    token = site.issue(workspace, name=workspace)
    with Web(site.url, workspace, token) as web, web.listen("/events") as blocks:
        admin.revoke_token(site.db, workspace)
        eventually(lambda: web.get("/events?until_done&name=none").status_code == 401)
        *snapshot, last = blocks
    assert {(block.id, block.data["cause"]) for block in snapshot} == {(None, "CAUSE_SNAPSHOT")}
    assert (last.id, last.data["reason"]) == ("/refused", "BAD_TOKEN")


@pytest.mark.slow
def test_after_a_restore_a_kept_id_resumes_and_a_lost_one_is_refused(start_site, tmp_path):
    site = start_site()

    def write(web, id):
        web.call("Create", spec={"id": id, "group_id": "g"})
        web.call("Append", id="kept", chunks=[{"text": id}])
        with web.listen("/events", group="g") as blocks:
            return next(b.id for b in blocks if b.id), web.hear("/output", id="kept")[-2].id

    with Web(site.url) as web:
        kept = write(web, "kept")
        admin.back_up(site.db, tmp_path / "backup.db")
        lost = write(web, "lost")
    site.kill()
    admin.restore(site.db, tmp_path / "backup.db")
    with Web(site.start().url) as web:
        new = write(web, "new")
        streams = ("/events", {"group": "g"}), ("/output", {"id": "kept"})
        for (path, query), *ids in zip(streams, kept, lost, new, strict=True):
            firsts = []
            for id in ids:
                with web.listen(path, id, **query) as blocks:
                    firsts.append(next(b for b in blocks if b.data or id in new))
            resumed, refused, idle = firsts
            assert (resumed.id, bool(resumed.data)) == (ids[2], True)
            assert refused.data["reason"] == "LOG_REPLACED"
            assert (idle.id, idle.data) == (ids[2], None)


def test_every_id_resumes_with_the_next_event_and_wins_over_the_query(api, web):
    api.create("a")
    for update in (w.START, w.PROGRESS, w.SUCCEED):
        api.report("a", update)
    query = {"id": "a", "until_done": "true", "after_revision": 0}
    events = [block for block in web.hear("/events", **query) if ids_of([block])]
    assert len(events) == 4
    for place, event in enumerate(events):
        assert event.id.startswith(f"{event.data['revision']}:")
        rest = web.hear("/events", event.id, **query)
        assert [block for block in rest if ids_of([block])] == events[place + 1 :]
    again = web.get("/events", params=query, headers={"last-event-id": rest[-1].id})
    assert again.status_code == 204


def test_events_arrive_as_they_happen_past_any_proxy_and_the_watch_ends_with_its_caller(
    site, api, web
):
    api.create("a")
    with web.listen("/events", id="a") as blocks:
        assert ids_of([next(blocks)]) == ["a"]
        api.report("a", {"progress": {"message": "a\n\ndata: b\r"}})
        assert next(blocks).data["operation"]["progress"] == {"message": "a\n\ndata: b\r"}
        assert site.metric("runwatch_watchers")
    eventually(lambda: not site.metric("runwatch_watchers"))
    headers = web.get("/events?until_done&group=none").headers
    assert (headers["x-accel-buffering"], headers["cache-control"]) == (
        "no",
        "no-store, no-transform",
    )


def test_an_idle_stream_speaks(open_site, workspace):
    with Web(open_site.url, workspace) as web:
        web.call("Create", spec={"id": "a"})
        for path, query in {"/events": {"name": "b"}, "/output": {"id": "a", "follow": 1}}.items():
            with web.listen(path, **query) as blocks:
                assert [(bool(b.id), b.data) for b in islice(blocks, 1, 4)] == [(True, None)] * 3


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"id": ["a", "b"]}, "ab"),
        ({"id": "a, c"}, "ac"),
        ({"group": "g"}, "a"),
        ({"account": "auth0|1 2"}, "b"),
        ({"name": "x,y"}, "c"),
        ({"state": "Cancelled, timed-out"}, "ab"),
        ({"state": "STATE_FAILED"}, "c"),
        ({"kind": "job"}, "b"),
        ({"tag": ["url:http://a", "é:"]}, "a"),
        ({"environment": "other"}, ""),
    ],
)
def test_filters(api, web, query, expected):
    api.create("a", group_id="g", tags={"url": "http://a", "é": ""})
    api.create("b", account="auth0|1 2", job={})
    api.create("c", name="x,y")
    api.Cancel(id="a"), api.Cancel(id="b"), api.report("c", w.FAIL)
    blocks = web.hear("/events", **query, endings_only="TRUE", until_done=1)
    assert sorted(ids_of(blocks)) == [*expected]


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("/events?group_id=g", "'group_id' is unknown; use id, group,"),
        *(
            (f"/events?{name}=", f"{name} is empty")
            for name in ("account", "group", "workspace", "environment", "id", "name", "state")
        ),
        *(
            (f"/output?id=a&{name}=", f"{name} is empty")
            for name in ("stream", "workspace", "ticket", "follow", "tail_bytes")
        ),
        ("/events?ticket=%20", "ticket is empty"),
        ("/events?account", "account is empty"),
        ("/events?id=,", "id has an empty item"),
        ("/events?group=a&group=b", "only once"),
        ("/events?state=done", "use one of queued,"),
        ("/events?until_done=maybe", "true or false"),
        ("/events?tag=a", "KEY:VALUE"),
        ("/events?tag=a:1&tag=a:2", "one value for each key"),
        ("/events?after_revision=-1", "whole number"),
        ("/events?name=%ff", "not UTF-8"),
        ("/output", "id is required"),
        ("/output?id=a&tail_bytes=" + "9" * 30, "whole number"),
    ],
)
def test_a_bad_query_is_refused_with_its_cause(web, target, cause):
    response = web.get(target)
    assert response.status_code == 400
    assert cause in refusal(response.json()).message


def test_eventsource_gets_a_refusal_as_an_event_and_then_a_status_that_stops_it(api, web):
    (block,) = web.hear("/events", id="a")
    assert (block.event, block.data["reason"]) == ("refusal", "NOT_FOUND")
    headers = {"accept": "text/event-stream", "last-event-id": block.id}
    assert web.get("/events?id=a", headers=headers).status_code == 404
    api.create("a")
    with web.listen("/events", block.id, id="a") as blocks:
        assert ids_of([next(blocks)]) == ["a"]
    assert web.hear("/events", "1:another", id="a")[0].data["reason"] == "LOG_REPLACED"


def test_output_is_one_chunk_an_event_and_resumes_from_each(api, web):
    api.create("a")
    chunks = [{"text": "one\n"}, {"text": "oops", "stream": "stderr"}, {"text": "two\n"}]
    api.Append(id="a", chunks=chunks)
    *heard, done = web.hear("/output", id="a")
    assert [block.data["text"] for block in heard] == ["one\n", "oops", "two\n"]
    assert done.event == "done"
    assert web.hear("/output", heard[0].id, id="a", tail_bytes=1)[:-1] == heard[1:]
    assert web.hear("/output", id="a", stream="stderr")[0] == heard[1]
    with web.listen("/output", id="a", follow="true", tail_bytes=4) as blocks:
        assert next(blocks) == heard[2]
        api.Append(id="a", chunks=[{"text": "three\n"}])
        assert next(blocks).data["text"] == "three\n"
        api.report("a", w.SUCCEED)
        assert list(blocks)[-1].event == "done"


def test_a_reader_is_told_how_much_output_it_missed(api, web):
    api.create("a")
    for _ in range(4):
        api.Append(id="a", chunks=[{"text": "x" * 70_000}])
    dropped, *rest = web.hear("/output", id="a")
    kept = sum(len(block.data.get("text", "")) for block in rest if block.data)
    assert (dropped.event, int(dropped.data["droppedBytes"]) + kept) == ("dropped", 280_000)


async def test_an_event_is_encoded_once_and_forgotten_at_a_purge_or_soon_after():
    feed = SimpleNamespace(purges=0)
    cache, body = event_json.EventJson(feed, kept_seconds=0), Event(revision=1).SerializeToString()

    def text():
        return cache.frame(RawWatchResponse(events=[body]), lambda _, events: events[0].text)

    first = await text()
    assert await text() is first
    feed.purges += 1
    assert (second := await text()) is not first
    # The loop runs timers in order, so the cache's comes before this one.
    await asyncio.sleep(0.001)
    assert await text() is not second
