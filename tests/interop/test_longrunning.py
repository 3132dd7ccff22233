"""google.longrunning.Operations, through google-api-core's own client and future."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from google.api_core import exceptions, operation, operations_v1, retry
from google.longrunning import operations_pb2
from google.rpc import code_pb2

from runwatch.v1 import operation_pb2 as pb
from runwatch.v1.failure_pb2 import Failure
from tests.interop.work import Work
from tests.support.api import refusal
from tests.support.docs import blocks
from tests.support.servers import eventually

QUICKLY = retry.Retry(operation.polling.POLLING_PREDICATE, initial=0.02, maximum=0.1)


@pytest.fixture
def client(work):
    return operations_v1.OperationsClient(work.channel)


@pytest.fixture
def collection(workspace):
    return f"workspaces/{workspace}/environments/main/operations"


@pytest.fixture
def future_of(client, collection):
    def future_of(id):
        found = client.get_operation(f"{collection}/{id}")
        return operation.from_gapic(
            found, client, pb.Operation, metadata_type=pb.Operation, polling=QUICKLY
        )

    return future_of


def unpack(packed, message_type):
    message = message_type()
    assert packed.Unpack(message)
    return message


def bearer(token):
    return [("authorization", f"Bearer {token}")]


def wait(client, name, *, timeout=None, deadline=30, metadata=None):
    request = operations_pb2.WaitOperationRequest(name=name, timeout=timeout)
    return client.operations_stub.WaitOperation(request, timeout=deadline, metadata=metadata)


def test_a_future_shows_progress_and_then_gives_the_result(work, future_of):
    id = work.add({"progress": {"current": 3, "total": 10}})
    future = future_of(id)
    assert not future.done()
    assert (future.metadata.state, future.metadata.progress.current) == (pb.STATE_RUNNING, 3)

    work.report(id, {"succeed": {"result": "42 rows"}})
    assert future.result(timeout=30) == work.get(id)
    assert future.result().result.string_value == "42 rows"
    assert future.metadata.state == pb.STATE_SUCCEEDED


def test_a_future_cancels_its_work_which_ends_with_code_1(work, future_of):
    id = work.add()
    future = future_of(id)
    assert future.cancel()
    assert future.cancelled()
    assert isinstance(future.exception(timeout=30), exceptions.Cancelled)
    assert future.operation.error.code == 1
    assert unpack(future.operation.error.details[0], Failure).code == "cancelled"
    assert work.get(id).state == pb.STATE_CANCELLED


def test_a_cancels_reason_is_the_errors_message(work, future_of):
    id = work.add()
    work.Cancel(id=id, reason="wrong data")
    assert future_of(id).operation.error.message == "wrong data"


def test_claimed_work_is_asked_to_stop_and_finished_work_is_left(work, client, collection):
    claimed, finished = work.add(lease={}), work.add({"succeed": {}})
    for id in (claimed, finished):
        client.cancel_operation(f"{collection}/{id}")
    assert (work.get(claimed).cancel_requested, work.get(claimed).done) == (True, False)
    assert work.get(finished).state == pb.STATE_SUCCEEDED


def test_timed_out_work_ends_with_code_4(work, future_of):
    future = future_of(work.add(policy={"timeout": "0.05s"}))
    assert isinstance(future.exception(timeout=30), exceptions.DeadlineExceeded)
    assert future.operation.error.code == 4
    assert unpack(future.operation.error.details[0], Failure).code == "deadline"


def test_failed_work_carries_its_failure_and_keeps_its_result(work, future_of):
    id = work.add({"exit": {"exit_code": 3, "result": "half done"}}, job={})
    future = future_of(id)
    with pytest.raises(exceptions.Unknown, match="exited with code 3"):
        future.result(timeout=30)
    assert future.operation.error.code == code_pb2.UNKNOWN
    assert unpack(future.operation.error.details[0], Failure) == work.get(id).failure
    assert future.metadata.result.string_value == "half done"


def test_a_short_name_means_the_default_scope(server, client):
    with Work(server.address) as default:
        id = default.add({"succeed": {}})
    for name in (f"operations/{id}", f"workspaces/default/environments/main/operations/{id}"):
        found = client.get_operation(name)
        assert (found.name, unpack(found.metadata, pb.Operation).id) == (name, id)
    with pytest.raises(exceptions.NotFound):
        client.get_operation(f"workspaces/default/environments/other/operations/{id}")


@pytest.mark.parametrize(
    "name", ["", "run_1", "operations/", "operations/a/b", "workspaces/w/operations/a"]
)
def test_a_malformed_name_is_refused_with_the_right_forms(client, name):
    with pytest.raises(exceptions.InvalidArgument, match="use operations/ID or workspaces/"):
        client.get_operation(name)


@pytest.mark.parametrize(
    ("method", "name", "cause"),
    [
        ("GetOperation", "operations/a b", "id is"),
        ("CancelOperation", f"operations/{'x' * 129}", "id is over 128"),
        ("WaitOperation", "workspaces/a?b/environments/main/operations/a", "workspace is"),
        ("ListOperations", "workspaces/a/environments/a?b/operations", "environment is"),
    ],
)
def test_a_bad_part_of_a_name_is_blamed_on_the_name(client, method, name, cause):
    request = getattr(operations_pb2, f"{method}Request")(name=name)
    with pytest.raises(grpc.RpcError) as raised:
        getattr(client.operations_stub, method)(request)
    assert refusal(raised.value).field == "name"
    assert raised.value.details().startswith(f"name is refused: {cause}")


def test_a_list_is_paged_with_the_latest_first(work, client, collection):
    names = [f"{collection}/{work.add()}" for _ in range(3)][::-1]
    assert [found.name for found in client.list_operations(collection, "")] == names

    request = operations_pb2.ListOperationsRequest(
        name=collection.removesuffix("/operations"), page_size=2
    )
    first = client.operations_stub.ListOperations(request)
    request.page_token = first.next_page_token
    last = client.operations_stub.ListOperations(request)
    assert [[found.name for found in page.operations] for page in (first, last)] == [
        names[:2],
        names[2:],
    ]
    assert not last.next_page_token


@pytest.mark.parametrize(("text", "done"), [("done=true", True), (" Done = FALSE ", False)])
def test_a_list_is_filtered_by_done(work, client, collection, text, done):
    ids = {False: work.add(), True: work.add({"succeed": {}})}
    listed = [found.name for found in client.list_operations(collection, text)]
    assert listed == [f"{collection}/{ids[done]}"]


def test_another_filter_or_collection_is_refused_not_ignored(client, collection):
    with pytest.raises(exceptions.InvalidArgument, match="use done=true or done=false"):
        list(client.list_operations(collection, "kind=job"))
    with pytest.raises(exceptions.InvalidArgument, match="use operations or workspaces/"):
        list(client.list_operations("projects/p", ""))


@pytest.mark.parametrize(
    "limit",
    [
        {"timeout": {}},
        {"timeout": {"nanos": 50_000_000}},
        pytest.param({"deadline": 3}, marks=pytest.mark.slow),
    ],
)
def test_a_wait_that_runs_out_gives_the_current_state(work, client, collection, limit):
    found = wait(client, f"{collection}/{work.add()}", **limit)
    assert not found.done
    assert unpack(found.metadata, pb.Operation).state == pb.STATE_QUEUED


def test_a_negative_wait_is_refused(work, client, collection):
    with pytest.raises(grpc.RpcError, match="timeout must not be negative"):
        wait(client, f"{collection}/{work.add()}", timeout={"seconds": -1})


def test_delete_is_unimplemented_and_deletes_nothing(work, client, collection):
    name = f"{collection}/{work.add({'succeed': {}})}"
    with pytest.raises(exceptions.MethodNotImplemented, match="cannot be deleted"):
        client.delete_operation(name)
    assert client.get_operation(name).done


def test_the_largest_work_can_be_read_and_listed_by_a_default_client(work, client, collection):
    def create(payload, link):
        artifact = {"artifact": {"name": "big", "url": "u" * link}}
        return work.add(artifact, {"succeed": {"result": "r" * payload}}, input="i" * payload)

    largest = create(payload=2**20 - 8, link=2**20 - 500)
    for _ in range(10):
        create(payload=1, link=52_150)

    found = client.get_operation(f"{collection}/{largest}")
    assert unpack(found.response, pb.Operation).result == work.get(largest).result
    assert len({found.name for found in client.list_operations(collection, "")}) == 11


def test_the_manuals_example_waits_for_work(server, capsys):
    with Work(server.address) as default:
        default.add({"spend": {"cost_usd": "0.4"}}, {"succeed": {}}, id="resize-1")
    [example] = blocks("docs/other-clients.md", "python")
    assert "127.0.0.1:50051" in example
    exec(example.replace("127.0.0.1:50051", server.address), {})
    assert capsys.readouterr().out == "0.400000\n"


@pytest.mark.slow
class TestWithTokens:
    @pytest.fixture
    def client(self, acme):
        return operations_v1.OperationsClient(acme.channel)

    @pytest.mark.parametrize("timeout", [None, {"seconds": 3600}])
    def test_a_wait_ends_when_the_work_does(self, guarded, acme, client, timeout):
        id, metadata = acme.add(), bearer(guarded.tokens.reader)
        with ThreadPoolExecutor() as pool:
            waited = pool.submit(
                wait, client, f"operations/{id}", timeout=timeout, metadata=metadata
            )
            eventually(lambda: guarded.metric("runwatch_watchers") == 1)
            acme.report(id, {"succeed": {}})
            assert unpack(waited.result().response, pb.Operation) == acme.get(id)

    @pytest.mark.parametrize("verb", ["Get", "Wait", "Cancel", "Delete"])
    def test_every_call_needs_a_token(self, acme, client, verb):
        request = getattr(operations_pb2, f"{verb}OperationRequest")
        with pytest.raises(grpc.RpcError) as raised:
            getattr(client.operations_stub, f"{verb}Operation")(request(name="operations/a"))
        assert raised.value.code() == grpc.StatusCode.UNAUTHENTICATED

    def test_a_future_passes_its_token_on(self, guarded, acme, client):
        id, metadata = acme.add(), bearer(guarded.tokens.acme)
        found = client.get_operation(f"operations/{id}", metadata=metadata)
        future = operation.from_gapic(found, client, pb.Operation, grpc_metadata=metadata)
        acme.report(id, {"succeed": {}})
        assert future.result(timeout=30).id == id

    def test_cancelling_needs_the_permission(self, guarded, acme, client):
        id = acme.add()
        with pytest.raises(exceptions.PermissionDenied):
            client.cancel_operation(f"operations/{id}", metadata=bearer(guarded.tokens.reader))
        client.cancel_operation(f"operations/{id}", metadata=bearer(guarded.tokens.acme))
        assert acme.get(id).cancel_detail.actor == "acme"

    def test_isolated_another_workspaces_work_is_out_of_reach(self, guarded, acme, client):
        id, globex = acme.add(), guarded.tokens.globex
        with pytest.raises(exceptions.NotFound):
            client.get_operation(f"operations/{id}", metadata=bearer(globex))
        name = f"workspaces/acme/environments/main/operations/{id}"
        with pytest.raises(exceptions.PermissionDenied):
            client.get_operation(name, metadata=bearer(globex))

    def test_a_list_holds_what_the_token_may_see(self, guarded, acme, client):
        def names(collection, token):
            return [
                op.name for op in client.list_operations(collection, "", metadata=bearer(token))
            ]

        id, tokens, everywhere = acme.add(), guarded.tokens, "workspaces/*/environments/*"
        assert names("operations", tokens.acme)[0] == f"operations/{id}"
        assert names("", tokens.acme)[0] == f"operations/{id}"
        full_name = f"workspaces/acme/environments/main/operations/{id}"
        assert names(everywhere, tokens.acme)[0] == full_name
        assert full_name not in names(everywhere, tokens.globex)
        with pytest.raises(exceptions.Unauthenticated):
            names("operations", "")


def test_a_page_size_over_the_limit_is_cut_to_it(api):
    api.BatchCreate(specs=[{}] * 1000)
    api.create()
    name = f"workspaces/{api.workspace}/environments/main"
    request = operations_pb2.ListOperationsRequest(name=name, page_size=5000)
    page = operations_pb2.OperationsStub(api.channel).ListOperations(request, timeout=60)
    assert 500 < len(page.operations) <= 1000
    assert page.next_page_token
