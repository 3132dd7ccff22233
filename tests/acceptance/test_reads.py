"""Get, List, ListEvents, BatchReport's outcomes, and scopes."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from runwatch.shared.errors import NotFound
from runwatch.v1 import operation_pb2 as pb
from tests.support.api import Api, without_worker
from tests.support.servers import eventually


@pytest.mark.parametrize(
    ("spec", "prefix", "kind"),
    [
        ({}, "run_", pb.KIND_RUN),
        ({"job": {}}, "job_", pb.KIND_JOB),
        ({"generation": {}}, "gen_", pb.KIND_GENERATION),
    ],
)
def test_each_kind_is_created_read_and_cancelled(api, spec, prefix, kind):
    made = api.create(**spec)
    assert (made.id[:4], made.kind, made.state) == (prefix, kind, pb.STATE_QUEUED)
    assert api.get(made.id) == without_worker(made)
    assert api.Cancel(id=made.id).operation.state == pb.STATE_CANCELLED


def test_only_get_returns_the_input(api):
    api.create("a", input={"string_value": "secret"})
    assert api.get("a").input.string_value == "secret"
    others = [*api.list(), *(event.operation for event in api.ListEvents(id="a").events)]
    assert [operation.HasField("input") for operation in others] == [False, False]


def test_a_waiting_get_answers_with_the_ending(api, each_server):
    api.create("a")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(api.get, "a", wait_seconds=60)
        eventually(lambda: each_server.metric("runwatch_watchers"))
        api.report("a", {"start": {}})
        ended = api.report("a", {"succeed": {}})
    assert waiting.result() == ended


@pytest.mark.slow
def test_a_wait_that_runs_out_gives_the_current_state(api):
    made = without_worker(api.create("a"))
    assert api.get("a", wait_seconds=1) == made
    assert api.get("a", wait_seconds=120, timeout=1.5) == made


@pytest.mark.slow
def test_abandoned_waits_are_released(start_server):
    server = start_server()
    with ThreadPoolExecutor(8) as pool:
        with Api(server.address) as api:
            api.create("a", group_id="g", generation={})
            streams = [api.Watch(), api.Watch(filter={"ids": ["a"]}, until_done=True)]
            waits = [
                pool.submit(api.Get, id="a", wait_seconds=50),
                pool.submit(api.GetGroup, group_id="g", wait_seconds=50),
                pool.submit(api.WaitImages, id="a", wait_seconds=50),
                *(pool.submit(api.Claim, filter={"names": ["x"]}, wait_seconds=50) for _ in "12"),
            ]
            eventually(lambda: server.metric("runwatch_watchers") == len(streams + waits))
        eventually(lambda: server.metric("runwatch_watchers") == 0)
    assert all(isinstance(wait.exception(), grpc.RpcError) for wait in waits)


def test_list_selects_by_the_time_of_the_ending(api):
    for id in "abcd":
        api.create(id)
    ended = {id: api.Cancel(id=id).operation.ended_at for id in "cab"}
    assert [operation.id for operation in api.list(ended_after=ended["c"])] == ["b", "a"]
    assert [operation.id for operation in api.list(ended_before=ended["b"])] == ["c", "a"]


@pytest.mark.parametrize("newest_first", [False, True])
def test_history_is_paged_in_either_direction(api, newest_first):
    revisions = [api.create("a").revision]
    revisions += [api.report("a", {"progress": {"current": n}}).revision for n in range(1, 5)]
    pages = [api.ListEvents(id="a", page_size=2, newest_first=newest_first)]
    while token := pages[-1].next_page_token:
        pages += [api.ListEvents(id="a", page_size=2, newest_first=newest_first, page_token=token)]
    assert [len(page.events) for page in pages] == [2, 2, 1]
    listed = [event.revision for page in pages for event in page.events]
    assert listed == sorted(revisions, reverse=newest_first)


def test_each_report_of_a_batch_stands_alone(api):
    api.create("a")
    scope = {"workspace": api.workspace}
    reports = [("a", {"start": {}}), ("b", {"start": {}}), ("a", {}), ("a", {"succeed": {}})]
    outcomes = api.BatchReport(
        reports=[{"id": id, "updates": [update], "scope": scope} for id, update in reports]
    ).outcomes
    assert [outcome.reason for outcome in outcomes] == ["", "NOT_FOUND", "INVALID_FIELD", ""]
    assert (outcomes[3].state, outcomes[3].revision) == (pb.STATE_SUCCEEDED, api.get("a").revision)


def test_scopes_keep_their_ids_apart_and_a_star_spans_them(api):
    staging, everywhere = ({"workspace": api.workspace, "environment": e} for e in ("staging", "*"))
    api.create("a", name="here")
    with pytest.raises(NotFound):
        api.get("a", scope=staging)
    api.Create(spec={"id": "a", "name": "there"}, scope=staging)
    assert [op.name for op in api.List(scope=everywhere).operations] == ["there", "here"]
    assert [api.Claim(scope=everywhere).operation.name for _ in "12"] == ["here", "there"]


def test_a_group_id_in_place_of_an_id_is_pointed_out(api):
    api.create(group_id="sweep")
    with pytest.raises(NotFound, match="id of a group"):
        api.get("sweep")
