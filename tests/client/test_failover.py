"""Frozen replicas, and databases that have lost their last commits."""

import asyncio
import signal
import socket
import threading

import pytest
from grpc import StatusCode

import runwatch
from runwatch._transport import target
from runwatch.v1 import status_service_pb2 as status
from runwatch.v1 import worker_service_pb2 as worker
from tests.client.counts import await_watchers
from tests.support import processes
from tests.support.altered import faulty, is_busy_on_sigusr1
from tests.support.servers import RUNWATCH, clean_environment, eventually

HELD = {"id": "a", "attempt": 1, "holder": {"worker": "w", "expires_at": {"seconds": 3600}}}
RUNNING = {"operation": {"state": "STATE_RUNNING"}}


@pytest.fixture
def fake(take):
    with runwatch.Client("fake:1") as client:
        yield client


@pytest.fixture
def claim(fake, take, meanwhile):
    """A claim at revision 50, with its session's stream as `claim.rpc`."""
    claiming = meanwhile(fake.claim)
    take("Claim").answer(worker.ClaimResponse(operation=HELD | {"revision": 50}, claim_token="t"))
    rpc = take("OpenSession")
    notify(rpc, HELD, 50)
    claim = claiming.result(30)
    claim.rpc = rpc
    yield claim
    claim._state.lose("lost")


def notify(rpc, operation, revision, **fields):
    notice = {"claim_token": "t", "operation": operation | {"revision": revision}, **fields}
    rpc.send_response(worker.OpenSessionResponse(notices=[notice]))


def fail_over(take, rpc):
    """Cuts a session's stream, and gives the next, which names the claim."""
    rpc.end(StatusCode.UNAVAILABLE)
    rpc = take("OpenSession")
    assert rpc.request.claim_tokens == ["t"]
    return rpc


@pytest.mark.parametrize("resumed", [True, False], ids=["after a failover", "by a proxy"])
def test_a_wait_whose_stream_ends_without_the_ending_looks_again(fake, take, meanwhile, resumed):
    waiting = meanwhile(fake.wait, "a")
    rpc = take("Watch")
    rpc.send(("a", 7), revision=7, synced=True)
    if resumed:
        rpc.end(StatusCode.UNAVAILABLE)
        rpc = take("Watch")
        rpc.send(revision=9, synced=True)
    rpc.end()
    rpc = take("Watch")
    rpc.send(("a", 6, True), revision=9, synced=True)
    assert (rpc.cursor, waiting.result(30).done) == (None, True)


def test_as_completed_checks_a_resumed_stream_for_skipped_endings(fake, take, meanwhile):
    completing = meanwhile(list, fake.as_completed(names="n"))
    rpc = take("Watch")
    rpc.send(("a", 7, True), revision=7, synced=True)
    rpc.end(StatusCode.UNAVAILABLE)
    take("Watch").end()
    rpc = take("Watch")
    rpc.send(("a", 5, True), ("b", 6, True), revision=9, synced=True)
    rpc.end()
    assert [run.id for run in completing.result(30)] == ["a", "b"]


def test_images_that_come_again_in_another_order_are_each_given_once(fake, take, meanwhile):
    def page(indexes, ready, token=""):
        images = [{"index": index} for index in indexes]
        progress = {"total": 2, "ready": ready, "pending": 2 - ready}
        return status.WaitImagesResponse(
            images=images, image_progress=progress, next_page_token=token
        )

    waiting = meanwhile(list, fake.images("a"))
    take("WaitImages").answer(page([1], 1, "one"))
    take("WaitImages").answer(page([1], 2))
    rpc = take("WaitImages")
    rpc.answer(page([0, 1], 2))
    assert (rpc.request.page_token, [image.index for image in waiting.result(30)]) == ("", [1, 0])


def test_a_claim_whose_answer_never_comes_is_settled(fake, take, meanwhile):
    claiming = meanwhile(fake.with_options(retry_for=0).claim)
    lost = take("Claim")
    lost.end(StatusCode.UNAVAILABLE)
    with pytest.raises(runwatch.Unreachable):
        claiming.result(30)
    renewal, session = take("RenewSession"), lost.request.session
    renewal.answer(worker.RenewSessionResponse())
    said = renewal.request
    assert (said.session_id, said.settled_call, said.claim_tokens) == (session.id, session.call, [])


def test_a_cancel_that_overtakes_its_claim_is_not_missed(claim, fake, take, meanwhile):
    claiming = meanwhile(fake.claim)
    asked = take("Claim")
    notify(claim.rpc, HELD | {"cancel_requested": True}, 51, claim_token="u")
    notify(claim.rpc, HELD, 52)
    eventually(lambda: claim.operation.revision == 52)
    asked.answer(worker.ClaimResponse(operation=HELD, claim_token="u"))
    second = claiming.result(30)
    take("RenewSession").answer(worker.RenewSessionResponse(cancel_requested_tokens=["u"]))
    assert (second.wait_until_stopped(5), second.stop_reason) == (True, "cancelled")
    second._state.lose("lost")


@pytest.mark.parametrize("revision", [40, 10**9 + 40], ids=["lower", "a billion ahead"])
def test_a_claim_hears_its_news_whatever_became_of_the_revisions(claim, take, revision):
    rpc = fail_over(take, claim.rpc)
    notify(rpc, HELD, revision)
    notify(rpc, HELD | {"cancel_requested": True}, revision + 1)
    assert claim.wait_until_stopped(5)
    assert (claim.stop_reason, claim.operation.revision) == ("cancelled", revision + 1)


def test_a_claim_that_the_failover_undid_is_lost(claim, take):
    notify(fail_over(take, claim.rpc), {"id": "a", "attempt": 1}, 40, lost=True)
    assert (claim.wait_until_stopped(5), claim.stop_reason) == (True, "lost")


def test_a_question_that_the_failover_undid_is_asked_again(claim, take, meanwhile):
    eventually(lambda: claim._state.snapshots)
    asking = meanwhile(claim.require_approval, "wire", "Pay?")
    first = take("Report")
    first.answer(worker.ReportResponse(**RUNNING))
    rpc = fail_over(take, claim.rpc)
    notify(rpc, HELD, 50)
    second = take("Report")
    second.answer(worker.ReportResponse(**RUNNING))
    assert second.request.updates == first.request.updates
    approved = {"approvals": [{"key": "wire", "decision": "DECISION_APPROVED"}]}
    notify(rpc, HELD | {"run": approved}, 10**9)
    take("Report").answer(worker.ReportResponse(**RUNNING))
    assert asking.result(30).decision == "approved"


def test_every_address_gets_a_try_however_short_the_patience(connect, server, closed_port):
    addresses = [f"127.0.0.1:{closed_port}", server.address]
    run = connect(addresses, retry_for=0).create_run()
    assert connect(addresses, retry_for=0).wait(run.id, timeout=0) == run


@pytest.mark.slow
def test_workers_waits_calls_and_commands_leave_a_frozen_replica(start_server, postgres, meanwhile):
    db = postgres.create_database()
    first, second = start_server(db=db), start_server(db=db)
    both = f"{first.address},{second.address}"
    busy, idle, aio = runwatch.Client(both), runwatch.Client(both), runwatch.AsyncClient(both)
    work = busy.worker("double")(lambda run: run.input * 2)
    serving = threading.Thread(target=work.serve)
    with busy, idle, runwatch.Client(both) as new, runwatch.Client(second.address) as other:
        idle.create_run("by hand", id="open")
        serving.start()
        try:
            moved = [meanwhile(busy.wait, "open"), meanwhile(asyncio.run, aio.wait("open"))]
            await_watchers(first, 4)
            first.freeze()
            moved += [meanwhile(idle.get, "open"), meanwhile(new.get, "open")]
            command = [RUNWATCH, "wait", "open", "--address", both]
            waited = meanwhile(processes.run, command, env=clean_environment())
            other.reporter("open").succeed()
            # Without pings, a move takes 20 to 30 seconds.
            assert other.result(other.create_run("double", input=2).id, timeout=15) == 4
            assert [future.result(5).state for future in moved] == ["succeeded"] * 4
            assert waited.result(5).returncode == 0
        finally:
            first.thaw()
            work.stop()
            serving.join()


@pytest.mark.slow
def test_a_server_that_is_merely_busy_keeps_its_calls(start_server, meanwhile, monkeypatch):
    for option in target._FAILOVER_OPTIONS:
        monkeypatch.setitem(target._FAILOVER_OPTIONS, option, target._FAILOVER_OPTIONS[option] // 5)
    server = start_server(command=faulty(is_busy_on_sigusr1))
    with socket.create_server(("127.0.0.1", 0)) as spare:
        addresses = [server.address, f"127.0.0.1:{spare.getsockname()[1]}"]
        with runwatch.Client(addresses) as rw:
            waiting = meanwhile(rw.wait, rw.create_run(id="r").id)
            await_watchers(server, 1)
            server.process.send_signal(signal.SIGUSR1)
            rw.cancel("r")
            assert waiting.result(30).done
        spare.setblocking(False)
        with pytest.raises(BlockingIOError):
            spare.accept()
