"""Durable: an answered write survives, and no one sees a change before it is committed."""

import contextlib
import itertools
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from tests.support.api import Api, events_of
from tests.support.servers import eventually


@pytest.mark.slow
def test_kill_9_under_load_loses_no_answered_write_and_no_delivered_event(start_server, db):
    server = start_server(db=db)
    seen, numbers = {}, itertools.count()

    def write(api):
        with contextlib.suppress(grpc.RpcError):
            for number in itertools.islice(numbers, 10_000):
                made = api.Create(spec={"id": f"op{number}"}, wait_for_ready=False).operation
                seen[made.revision] = made
                ended = api.report(made.id, {"succeed": {}}, wait_for_ready=False)
                seen[ended.revision] = ended

    def watch(api):
        with contextlib.suppress(grpc.RpcError):
            for response in api.Watch(after_revision=0):
                seen.update((event.revision, event.operation) for event in response.events)

    for enough in (400, 800, 1200):
        with Api(server.address) as api, ThreadPoolExecutor(17) as pool:
            tasks = [pool.submit(task, api) for task in (watch, *[write] * 16)]
            eventually(lambda enough=enough: len(seen) > enough, 60)
            server.kill()
        for task in tasks:
            task.result()
        server.start()

    with Api(server.address) as api, api.Watch(after_revision=0) as stream:
        log = events_of(stream.until(lambda response: response.synced))
        rows = {operation.id: operation for operation in api.list()}
    assert [event.revision for event in log] == list(range(1, len(log) + 1))
    assert {revision: log[revision - 1].operation for revision in seen} == seen
    assert rows == {event.operation.id: event.operation for event in log}
