"""Killed servers, cut streams and bad proxies, on both clients."""

import pytest

import runwatch
from runwatch import Spec
from runwatch._transport import caller, retry, streams
from runwatch.v1.update_pb2 import Update
from tests.client.counts import await_watchers, calls
from tests.client.relay import Relay
from tests.support.api import Api
from tests.support.proxy import Proxy
from tests.support.servers import eventually

pytestmark = pytest.mark.slow


@pytest.fixture
def proxy(server):
    with Proxy(server.port) as proxy:
        yield proxy


def test_a_long_wait_is_one_call(rw, other, server, workspace, meanwhile):
    job = other.create_job()
    await_watchers(server, 0)
    before = calls(server)
    waiting = meanwhile(rw.wait, job.id, timeout=3600)
    await_watchers(server, 1)
    with Api(server.address, workspace) as api, api.Watch(filter={"ids": [job.id]}) as beside:
        for step in range(1, 4):
            # The wait's stream gets as many idle responses meanwhile as this one does.
            for _ in range(2):
                beside.until(lambda response: not response.events)
            other.reporter(job.id).progress(step)
    other.reporter(job.id).exit(0)
    assert waiting.result(30).done
    await_watchers(server, 0)
    eventually(lambda: calls(server)["Watch"] > before["Watch"] + 1)
    assert calls(server) - before == {"Watch": 2, "Report": 4}


def test_waits_and_calls_outlast_a_killed_server(rw, other, server, meanwhile):
    rw.create_job(id="a", group="g")
    rw.create_generation(id="b", group="g", parent="a", image_count=2)
    rw.reporter("b").image(0)
    impatient = rw.with_options(retry_for=0)
    events, images = impatient.watch(ids="a", until_done=True), impatient.images("b")
    assert (next(events).cause, next(images).index) == ("snapshot", 0)
    await_watchers(server, 1)
    waiting, images = meanwhile(rw.wait, "a"), meanwhile(list, images)
    await_watchers(server, 3)
    whole = meanwhile(lambda: impatient.wait("a", tree=True))
    await_watchers(server, 4)
    server.kill()
    starting = meanwhile(rw.reporter("a").start)
    server.start()
    assert starting.result(60).state == "running"
    other.reporter("a").exit(0)
    other.reporter("b").image(1)
    assert waiting.result(60).state == "succeeded"
    assert whole.result(60).tree.counts == {"succeeded": 2}
    assert [event.operation.state for event in events] == ["running", "succeeded"]
    assert [image.index for image in images.result(60)] == [1]


def test_a_wait_moves_to_the_next_address(connect, other, server, proxy, meanwhile, closed_port):
    rw = connect([f"127.0.0.1:{closed_port}", proxy.address, server.address])
    run = rw.create_run()
    await_watchers(server, 0)
    before = calls(server)
    waiting = meanwhile(rw.result, run.id)
    await_watchers(server, 1)
    proxy.close()
    other.reporter(run.id).succeed(7)
    assert waiting.result(30) == 7
    eventually(lambda: (calls(server) - before)["Watch"] == 2)


def test_no_server_is_unreachable_and_the_message_names_the_address(connect, closed_port):
    address = f"127.0.0.1:{closed_port}"
    rw = connect(address, retry_for=0.1)
    patient = rw.with_options(retry_for=3600)
    for call in (
        lambda: rw.get("a"),
        lambda: rw.wait("a"),
        lambda: rw.reporter("a").start(),
        lambda: patient.wait("a", timeout=0.1),
        lambda: list(patient.images("a", timeout=0.1)),
    ):
        with pytest.raises(runwatch.Unreachable, match=address):
            call()


@pytest.mark.parametrize("fault", ["reset", "stall"])
def test_a_watch_carries_on_through_a_bad_proxy(connect, other, proxy, monkeypatch, fault):
    monkeypatch.setattr(streams, "SILENCE_SECONDS", 0.5)
    run = other.create_run()
    events = connect(proxy.address).watch(ids=run.id, until_done=True)
    assert next(events).cause == "snapshot"
    for step in (1, 2):
        getattr(proxy, fault)()
        other.reporter(run.id).progress(step)
        assert next(events).operation.progress.current == step
    other.reporter(run.id).succeed()
    assert [event.operation.state for event in events] == ["succeeded"]


def test_a_write_whose_answer_is_lost_happens_once(connect, other, proxy, meanwhile):
    rw = connect(proxy.address)
    rw.balance()
    proxy.lose_answers()
    creating, granting = meanwhile(rw.create_run), meanwhile(rw.grant, 5)
    eventually(lambda: list(other.list()) and other.balance().metered)
    proxy.reset()
    assert [creating.result(30)] == list(other.list())
    assert granting.result(30).granted_points == 5


def test_an_action_whose_answer_is_lost_is_still_the_callers_own(connect, other, proxy, meanwhile):
    rw = connect(proxy.address)
    rw.create_batch([Spec.run(id=id) for id in ("asks", "stopped", "failed")])
    rw.reporter("asks").request_approval("pay", "Pay?")
    rw.reporter("failed").fail("broken")
    actions = (
        lambda client: client.approve("asks", key="pay"),
        lambda client: client.cancel("stopped"),
        lambda client: client.rerun("failed", budget_usd=5),
    )
    proxy.lose_answers()
    mine = [meanwhile(action, rw) for action in actions]
    causes = {"asks": "decide", "stopped": "cancel", "failed": "rerun"}
    eventually(lambda: all(list(other.events(id))[-1].cause == causes[id] for id in causes))
    proxy.reset()
    assert [action.result(30).changed for action in mine] == [True] * 3
    assert [action(other).changed for action in actions] == [False] * 3
    stopped = other.get("stopped")
    assert (stopped.changed, stopped) == (None, mine[1].result())
    assert [one.id for one in rw.list(order=" Ended")] == ["stopped", "failed"]


def test_a_call_on_a_stalled_connection_is_made_again(connect, proxy, monkeypatch):
    monkeypatch.setattr(caller, "ANSWER_SECONDS", 0.5)
    rw = connect(proxy.address)
    run = rw.create_run()
    proxy.stall()
    assert rw.reporter(run.id).succeed().state == "succeeded"


def test_a_stream_cut_after_any_message_gives_the_view_that_list_gives(
    connect, other, server, monkeypatch
):
    monkeypatch.setattr(retry, "LONGEST_PAUSE", 0.01)
    # Large enough for the snapshot and the changes to take several messages each.
    made = other.create_batch([Spec.run(group="g")] * 5)
    links = [Update(artifact={"name": str(n), "url": "x" * 3000}) for n in range(100)]
    for id in made:
        other.reporter(id).report(*links)

    def watch(cuts, step):
        with Relay(server.address) as relay:
            relay.cuts += cuts
            stream = connect(relay.address).watch(group="g")
            events = [next(stream) for _ in made]
            for id in made[:3]:
                other.reporter(id).progress(step)
                events.append(next(stream))
            stream.close()
        assert len({event.revision for event in events}) == len(events)
        view = {event.operation.id: event.operation for event in events}
        assert view == {run.id: run for run in other.list()}
        assert not relay.cuts
        return relay.passed

    whole = watch([], 1)
    snapshot = sum(not response.HasField("revision") for response in whole) + 1
    assert snapshot >= 3
    for cut in range(snapshot + 3):
        watch([cut], cut + 2)
    watch([*range(snapshot + 1), 1, 1], 100)
