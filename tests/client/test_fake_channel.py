"""Retrying and resuming, message by message, on grpcio-testing's channel."""

import pytest
from grpc import StatusCode

import runwatch
from runwatch._transport import retry, streams
from runwatch.v1 import status_service_pb2 as status
from runwatch.v1 import worker_service_pb2 as worker

BROKEN = [
    StatusCode.UNAVAILABLE,
    StatusCode.INTERNAL,
    StatusCode.UNKNOWN,
    StatusCode.CANCELLED,
    StatusCode.DEADLINE_EXCEEDED,
    StatusCode.RESOURCE_EXHAUSTED,
    runwatch.Overloaded("busy"),
    runwatch.ShuttingDown("stopping"),
    runwatch.StoreUnavailable("no database"),
]
FINAL = [
    runwatch.CallError,
    *(kind for kind in runwatch.CallError.__subclasses__() if kind not in retry.TRANSIENT),
]


@pytest.fixture
def rw(take):
    with runwatch.Client("fake:1", token="secret") as client:
        yield client


def test_every_try_of_a_write_is_the_same_request(rw, take, meanwhile):
    creating, tries = meanwhile(rw.create_job, "train"), []
    for how in BROKEN:
        tries.append(take("Create"))
        tries[-1].end(how)
    last = take("Create")
    last.answer(worker.CreateResponse(operation={"id": "a"}))
    assert creating.result(30).id == "a"
    assert last.request.request_id
    assert all(tried.request == last.request for tried in tries)
    assert last.metadata["authorization"] == "Bearer secret"

    meanwhile(rw.create_job, "train")
    another = take("Create")
    another.answer(worker.CreateResponse())
    assert another.request.request_id != last.request.request_id


def test_only_a_report_of_progress_has_no_request_id(rw, take, meanwhile):
    reporter = rw.reporter("a")
    for report, has_id in [(reporter.progress, False), (reporter.spend, True)]:
        reporting = meanwhile(report, 1)
        rpc = take("Report")
        rpc.answer(worker.ReportResponse(operation={"revision": 3}))
        assert (reporting.result(30).revision, bool(rpc.request.request_id)) == (3, has_id)


def test_a_refusal_is_raised_as_its_class_without_another_try(rw, take, meanwhile):
    for kind in FINAL:
        getting = meanwhile(rw.get, "a")
        take("Get").end(kind("why", field="id", metadata={"k": "v"}))
        error = getting.exception(30)
        assert (type(error), str(error), error.field) == (kind, "why", "id")
        assert error.metadata == {"k": "v"}


@pytest.mark.parametrize(
    ("code", "details", "kind"),
    [
        (StatusCode.RESOURCE_EXHAUSTED, "Received message larger than max", runwatch.LimitExceeded),
        (StatusCode.UNAUTHENTICATED, "a gateway's", runwatch.BadToken),
        (StatusCode.PERMISSION_DENIED, "a gateway's", runwatch.NotAllowed),
        (StatusCode.UNIMPLEMENTED, "Method not found", runwatch.CallError),
        (StatusCode.NOT_FOUND, "no route", runwatch.CallError),
    ],
)
def test_a_refusal_from_grpc_or_a_gateway_is_not_retried(rw, take, meanwhile, code, details, kind):
    getting = meanwhile(rw.get, "a")
    take("Get").end(code, details)
    assert type(getting.exception(30)) is kind
    assert details in str(getting.exception())


def test_when_patience_ends_the_last_failure_is_raised(rw, take, meanwhile):
    getting = meanwhile(rw.with_options(retry_for=0).get, "a")
    take("Get").end(runwatch.Overloaded("busy"))
    assert isinstance(getting.exception(30), runwatch.Overloaded)


def test_addresses_are_tried_in_turn_and_the_one_that_works_is_kept(take, meanwhile, dialled):
    rw = runwatch.Client("a:1, b:1")
    for endings in ([StatusCode.UNAVAILABLE] * 3, [runwatch.Overloaded("busy")]):
        getting = meanwhile(rw.get, "a")
        for how in endings:
            take("Get").end(how)
        take("Get").answer(status.GetResponse())
        getting.result(30)
    assert dialled == ["a:1", "b:1", "a:1", "b:1"]


def test_a_watch_resumes_after_the_last_response_even_an_empty_one(rw, take, meanwhile):
    watching = meanwhile(list, rw.watch(after="log:1", until_done=True))
    for step, how in enumerate(BROKEN):
        rpc = take("Watch")
        assert rpc.cursor == ("log", 10 * step + 1)
        rpc.send(("a", 10 * step + 2), revision=10 * step + 2)
        rpc.send(revision=10 * step + 11)
        rpc.end(how)
    take("Watch").end()
    assert [event.revision for event in watching.result(30)] == list(range(2, 90, 10))


def test_a_snapshot_is_held_back_and_begun_again_if_it_is_cut(rw, take, meanwhile):
    watching = meanwhile(list, rw.watch(until_done=True))
    rpc = take("Watch")
    # Neither a part of a snapshot, nor a whole one that is not yet synced, can be resumed.
    for cut in ({}, {"revision": 1}):
        rpc.send(("stale", 1), **cut)
        rpc.end(StatusCode.UNAVAILABLE)
        rpc = take("Watch")
        assert rpc.cursor is None
    rpc.send(("a", 4))
    rpc.send(("b", 2), revision=5, synced=True)
    rpc.end()
    found = [(event.operation.id, event.cursor) for event in watching.result(30)]
    assert found == [("b", "log:2"), ("a", "log:5")]


def test_a_watch_that_a_proxy_closes_politely_is_resumed(rw, take, meanwhile):
    events = rw.watch(after=3)
    first = meanwhile(next, events)
    take("Watch").end()
    rpc = take("Watch")
    rpc.send(("a", 4), revision=4)
    assert first.result(30).revision == 4
    events.close()
    rpc.await_cancel()


def test_a_silent_watch_is_cancelled_and_resumed(rw, take, meanwhile, monkeypatch):
    monkeypatch.setattr(streams, "SILENCE_SECONDS", 0.3)
    watching = meanwhile(list, rw.watch(after="log:3", until_done=True))
    take("Watch").await_cancel()
    rpc = take("Watch")
    rpc.end()
    assert (watching.result(30), rpc.cursor) == ([], ("log", 3))


@pytest.mark.parametrize(
    "kind", [runwatch.RevisionCompacted, runwatch.RevisionAhead, runwatch.LogReplaced]
)
def test_with_a_bad_cursor_waits_start_over_and_a_watch_raises(rw, take, meanwhile, kind):
    def lose_the_cursor():
        rpc = take("Watch")
        rpc.send(("b", 2, True), revision=2, synced=True)
        rpc.end(StatusCode.UNAVAILABLE)
        take("Watch").end(kind("no such place"))

    watching = meanwhile(list, rw.watch())
    lose_the_cursor()
    assert isinstance(watching.exception(30), kind)

    completing = meanwhile(list, rw.as_completed(names="n"))
    lose_the_cursor()
    rpc = take("Watch")
    rpc.send(("a", 9, True), ("b", 2, True), revision=9, synced=True)
    rpc.end()
    assert (rpc.cursor, [run.id for run in completing.result(30)]) == (None, ["b", "a"])

    waiting = meanwhile(rw.wait, "a")
    take("Watch").end(kind("no such place"))
    take("Watch").send(("a", 9, True), revision=9, synced=True)
    assert waiting.result(30).done


def test_once_a_server_has_answered_a_wait_outlasts_retry_for(rw, take, meanwhile):
    impatient = rw.with_options(retry_for=0)
    waiting = meanwhile(impatient.wait, "a")
    take("Watch").end(StatusCode.UNAVAILABLE)
    assert isinstance(waiting.exception(30), runwatch.Unreachable)

    waiting = meanwhile(impatient.wait, "a")
    rpc = take("Watch")
    rpc.send(("a", 1), revision=1, synced=True)
    for _ in range(5):
        rpc.end(StatusCode.UNAVAILABLE)
        rpc = take("Watch")
    rpc.send(("a", 2, True), revision=2, synced=True)
    assert waiting.result(30).done


def test_so_does_waiting_for_images(rw, take, meanwhile):
    waiting = meanwhile(list, rw.with_options(retry_for=0).images("a"))
    take("WaitImages").answer(status.WaitImagesResponse(images=[{"index": 1}], next_page_token="1"))
    for _ in range(5):
        take("WaitImages").end(StatusCode.UNAVAILABLE)
    rpc = take("WaitImages")
    rpc.answer(status.WaitImagesResponse(images=[{"index": 0}]))
    assert [image.index for image in waiting.result(30)] == [1, 0]
    assert rpc.request.page_token == "1"
    assert rpc.request.wait_seconds > 60


def test_a_claim_says_so_if_the_server_lacks_its_method(take, meanwhile):
    with runwatch.Client("fake:1") as client:
        claiming = meanwhile(client.claim)
        take("Claim").end(StatusCode.UNIMPLEMENTED)
        assert "is too old" in str(claiming.exception(30))
