"""The manual's worker in TypeScript. Its work sleeps for as many seconds as the input says."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.worker_service_pb2 import BatchClaimResponse, OpenSessionResponse
from tests.interop.work import Work
from tests.support.proxy import Proxy
from tests.support.servers import eventually

pytestmark = pytest.mark.slow

# With this lease no renewal comes within a test, so only the stream can bring news.
HOUR = 3600


@pytest.fixture
def own(start_server):
    server = start_server()
    with Work(server.address) as server.work:
        yield server


def start(work, seconds, **spec):
    id = work.add(name="nap", input=seconds, **spec)
    eventually(lambda: work.get(id).state != pb.STATE_QUEUED)
    return id


def ending(work, id):
    ended = work.get(id, wait_seconds=20)
    return ended.state, ended.attempt


def cancel(work, id):
    work.Cancel(id=id)
    assert ending(work, id) == (pb.STATE_CANCELLED, 1)


def test_it_works_through_a_crash_and_stops_what_is_cancelled_or_taken_away(node, own):
    work, patient = own.work, {"cancelGrace": "600s"}
    with node("worker.ts", own.address, LEASE_SECONDS=HOUR) as worker:
        first, second = (start(work, 600, policy=patient) for _ in range(2))
        short = start(work, 0.5)
        own.kill()
        # The stream and the claim fail about twice a second, and by then so has the report.
        for _ in range(8):
            assert "UNAVAILABLE" in worker.stderr.readline()
        own.start()
        assert ending(work, short) == (pb.STATE_SUCCEEDED, 1)
        assert work.get(short).result.string_value == "rested"
        cancel(work, first)
        cancel(work, second)

        overrun = start(work, 600, policy=patient | {"maxRuntime": "0.1s"})
        assert ending(work, overrun) == (pb.STATE_TIMED_OUT, 1)
        eventually(lambda: not work.get(overrun).HasField("winding_down_until"))


def test_a_lost_answer_uses_no_attempt(node, own):
    work = own.work
    with Proxy(own.port) as proxy, node("worker.ts", proxy.address, LEASE_SECONDS=4):
        eventually(lambda: work.ListWorkers().workers)
        proxy.lose_answers()
        id = start(work, 0)
        proxy.reset()
        assert ending(work, id) == (pb.STATE_SUCCEEDED, 1)
    states = [event.operation.state for event in work.ListEvents(id=id).events]
    assert states.count(pb.STATE_RUNNING) == 2


def test_it_drains_on_sigterm(node, own):
    work = own.work
    with node("worker.ts", own.address, PLACES=2, DRAIN_SECONDS=2) as worker:
        long, short = start(work, 600), start(work, 1)
        waiting = work.add(name="nap")
        worker.terminate()
        (listed,) = eventually(lambda: [it for it in work.ListWorkers().workers if it.draining])
        assert listed.places == 2
        assert worker.wait(20) == 0

    assert ending(work, short) == (pb.STATE_SUCCEEDED, 1)
    assert (work.get(long).state, work.get(long).attempt) == (pb.STATE_QUEUED, 1)
    assert not work.get(waiting).HasField("started_at")
    assert not work.ListWorkers().workers


def test_a_notice_may_overtake_its_claim(node, own):
    with (
        _Overtaking(own.work.channel).serving() as address,
        node("worker.ts", address, LEASE_SECONDS=HOUR),
    ):
        cancel(own.work, start(own.work, 600, policy={"cancelGrace": "600s"}))


def test_it_gives_up_when_it_is_refused(node, guarded):
    with node("worker.ts", guarded.address, guarded.tokens.reader) as worker:
        assert worker.wait(30) == 1
        assert "permission work" in worker.stderr.read()


class _Overtaking(grpc.GenericRpcHandler):
    """A relay that claims once the stream is open, and holds the answer until a notice has gone."""

    def __init__(self, channel):
        self._channel = channel
        self._open, self._noticed = threading.Event(), threading.Event()

    @contextlib.contextmanager
    def serving(self):
        server = grpc.server(ThreadPoolExecutor(8), [self])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        try:
            yield f"127.0.0.1:{port}"
        finally:
            server.stop(0)

    def service(self, details):
        def stream(request, _):
            for response in self._channel.unary_stream(details.method)(request):
                yield response
                self._open.set()
                if OpenSessionResponse.FromString(response).notices:
                    self._noticed.set()

        def unary(request, _):
            self._open.wait(20)
            response = self._channel.unary_unary(details.method)(request)
            if "BatchClaim" in details.method and BatchClaimResponse.FromString(response).claims:
                self._noticed.wait(20)
            return response

        if details.method.endswith("OpenSession"):
            return grpc.unary_stream_rpc_method_handler(stream)
        return grpc.unary_unary_rpc_method_handler(unary)
