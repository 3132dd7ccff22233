"""Resumable: a watch resumed from any revision goes on exactly there."""

import pytest

from tests.support.api import Api, events_of


def history(api):
    """Writes a mixed history. Gives the revision before it."""
    start = api.create("a", group_id="g").revision - 1
    api.create("b", job={})
    api.create("c", group_id="g", generation={})
    for step in range(3):
        for id in "abc":
            api.report(id, {"progress": {"current": step + 1}})
    api.report("a", {"succeed": {}})
    api.Cancel(id="b")
    api.report("c", {"image": {"index": 0}})
    return start


def read(api, **request):
    with api.Watch(**request) as stream:
        return events_of(stream.until(lambda response: response.synced))


@pytest.mark.parametrize(
    "request_fields",
    [{}, {"filter": {"group_id": "g"}}, {"filter": {"done": False}}, {"endings_only": True}],
)
def test_a_watch_resumes_from_every_revision(api, request_fields):
    start = history(api)
    whole = read(api, after_revision=start, **request_fields)
    assert len(whole) >= 3
    for revision in range(start, whole[-1].revision + 1):
        rest = read(api, after_revision=revision, **request_fields)
        assert rest == [event for event in whole if event.revision > revision]


@pytest.mark.slow
def test_a_cursor_outlasts_the_server(start_server, db):
    server = start_server(db=db)
    with Api(server.address) as api:
        history(api)
        whole, log_id = read(api, after_revision=0), api.List().log_id
        server.kill()
        server.start()
        assert read(api, after_revision=5, log_id=log_id) == whole[5:]
    assert [event.revision for event in whole] == list(range(1, 16))


@pytest.mark.slow
def test_a_stream_cut_after_any_response_resumes_to_the_view_that_list_gives(api):
    # Large enough for the snapshot and the changes to take several responses each.
    tags = {f"key{n}": "x" * 256 for n in range(60)}
    ids = api.BatchCreate(specs=[{"tags": tags}] * 100).ids
    with api.Watch() as stream:
        responses = stream.until(lambda response: response.synced)
        assert not responses[0].HasField("revision")
        last = max(api.report(id, {"start": {}}).revision for id in ids[::20])
        responses += stream.until(lambda response: response.revision >= last)
    listed = {operation.id: operation for operation in api.list()}

    for cut, final in enumerate(responses, 1):
        # The rule for a watcher: with no revision yet, drop the snapshot and start over.
        resumable = final.HasField("revision")
        before = events_of(responses[:cut]) if resumable else []
        events = before + read(api, after_revision=final.revision if resumable else None)
        assert len({event.revision for event in events}) == len(events)
        assert {event.operation.id: event.operation for event in events} == listed


def test_a_watch_from_a_lists_revision_misses_no_change(api):
    for id in "abc":
        api.create(id)
    first = api.List(page_size=2)
    api.create("d")
    api.report("a", {"start": {}})
    second = api.List(page_size=2, page_token=first.next_page_token)
    assert [operation.id for page in (first, second) for operation in page.operations] == [*"cba"]
    assert (second.revision, second.next_page_token) == (first.revision, "")
    changes = read(api, after_revision=first.revision, log_id=first.log_id)
    assert [event.operation.id for event in changes] == ["d", "a"]
