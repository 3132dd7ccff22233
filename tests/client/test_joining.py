"""Concurrent gets share calls, and concurrent waits share threads."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from grpc import StatusCode

import runwatch
from runwatch import Spec
from runwatch._calls import gets
from runwatch.v1 import status_service_pb2 as status
from tests.client.counts import await_watchers, calls
from tests.support.servers import eventually


def queued_reads():
    return sum(map(len, gets._reads._queues.copy().values()))


def outcome(get, id):
    try:
        return get(id)
    except runwatch.CallError as refusal:
        return type(refusal), refusal.field, str(refusal)


def at_once(server, connection, reads):
    """Gives each read's outcome. Freezing makes them concurrent however slowly threads start."""
    with ThreadPoolExecutor(len(reads)) as threads:
        server.freeze()
        try:
            first = threads.submit(outcome, *reads[0])
            eventually(lambda: connection.gets_under_way)
            others = [threads.submit(outcome, *read) for read in reads[1:]]
            eventually(lambda: queued_reads() == len(others))
        finally:
            server.thaw()
    return [future.result() for future in (first, *others)]


def test_concurrent_gets_share_calls_and_each_gets_what_it_would_alone(rw, server):
    staging = rw.with_options(environment="staging")
    made = rw.create_batch(Spec.run(input=number) for number in range(30))
    staging.create_run(id=made[1], input="staging")
    reads = [(rw.get, id) for id in (*made, made[2], "missing")] + [(staging.get, made[1])]
    alone, before = [outcome(*read) for read in reads], calls(server)
    assert at_once(server, getattr(rw, "_inner", rw)._caller.connection, reads) == alone
    assert (alone[-2][0], alone[-1].input) == (runwatch.NotFound, "staging")
    counted = calls(server) - before
    assert (counted["Get"], counted["BatchGet"] < 8) == (2, True)


async def test_a_bad_id_fails_alone_and_large_operations_all_arrive(server, workspace):
    async with runwatch.AsyncClient(server.address, workspace=workspace) as rw:
        made = [(await rw.create_run(input=letter * 900_000)).id for letter in "abcdefg"]
        for extra in ([], ["no spaces", 7]):
            found = await asyncio.gather(*map(rw.get, made + extra), return_exceptions=True)
            assert [run.input for run in found[:7]] == [letter * 900_000 for letter in "abcdefg"]
        assert [(type(one), one.field) for one in found[7:]] == [(runwatch.InvalidField, "id")] * 2


async def test_many_reports_go_in_halves_and_in_order(server, workspace):
    async with runwatch.AsyncClient(server.address, workspace=workspace) as rw:
        reporter, before = rw.reporter((await rw.create_run()).id), calls(server)
        outcomes = await asyncio.gather(*map(reporter.progress, range(1, 301)))
    revisions = [outcome.revision for outcome in outcomes]
    assert revisions == sorted(set(revisions))
    eventually(lambda: (calls(server) - before)["BatchReport"] == 2)


@pytest.fixture
def fake(take, meanwhile):
    """A client with one Get under way, so that its further gets are joined."""
    with runwatch.Client("fake:1") as client:
        lone, rpc = meanwhile(client.get, "lone"), take("Get")
        yield client
        rpc.answer(status.GetResponse())
        lone.result(30)


def test_a_get_never_takes_the_answer_of_a_call_that_began_before_it(fake, take, meanwhile):
    early, rpc = meanwhile(fake.get, "a"), take("BatchGet")
    late = meanwhile(fake.get, "a")
    eventually(lambda: queued_reads() == 2)
    rpc.answer(status.BatchGetResponse(operations=[{"id": "a", "revision": 1}]))
    take("BatchGet").answer(status.BatchGetResponse(operations=[{"id": "a", "revision": 2}]))
    assert (early.result(30).revision, late.result(30).revision) == (1, 2)


def test_the_time_that_a_get_is_queued_counts_against_its_patience(fake, take, meanwhile):
    brief = fake.with_options(retry_for=0.05)
    early, rpc = meanwhile(brief.get, "a"), take("BatchGet")
    late = meanwhile(brief.get, "b")
    eventually(lambda: queued_reads() == 2)
    over_at = time.monotonic() + 0.05
    eventually(lambda: time.monotonic() > over_at)
    rpc.end(StatusCode.UNAVAILABLE)
    take("BatchGet").end(StatusCode.UNAVAILABLE)
    assert {type(one.exception(30)) for one in (early, late)} == {runwatch.Unreachable}


@pytest.mark.slow
def test_many_waits_cost_two_threads_and_one_connection_and_keep_their_own_times(server, workspace):
    def connections():
        open = psutil.Process().net_connections("tcp")
        return {one.laddr for one in open if one.raddr and one.raddr.port == server.port}

    threads, connected = set(threading.enumerate()), connections()
    with (
        runwatch.Client(server.address, workspace=workspace) as rw,
        ThreadPoolExecutor(100, "caller") as callers,
    ):
        made = rw.create_batch([Spec.run(group="g")] * 100)
        await_watchers(server, 0)
        waits = [callers.submit(rw.wait, id, timeout=60) for id in made]
        try:
            await_watchers(server, 100)
            assert not rw.wait(made[0], timeout=0.05).done
            new = set(threading.enumerate()) - threads
            assert sum(not thread.name.startswith("caller") for thread in new) == 2
            assert len(connections() - connected) == 1
        finally:
            rw.cancel_group("g")
    assert [(wait.result().id, wait.result().done) for wait in waits] == [(id, True) for id in made]
