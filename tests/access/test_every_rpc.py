"""No RPC, present or future, goes without authentication, a permission and Isolated."""

import re

import grpc
import pytest
from google.protobuf.json_format import MessageToJson
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from runwatch import BadToken, CallError, ClaimLost, NotAllowed
from runwatch.v1.worker_service_pb2 import Notice
from runwatch_server.common.access import Permission
from tests.access.calls import call, requests, served_methods
from tests.support.api import Api, events_of
from tests.support.docs import ROOT

pytestmark = pytest.mark.slow


@pytest.fixture
def channel(guarded):
    with grpc.insecure_channel(guarded.address) as connected:
        yield connected


@pytest.fixture
def ask(channel):
    """Makes one call for each request, and gives the answers by name."""
    methods = served_methods(channel)
    assert methods.keys() == requests("any").keys(), "add the RPC to tests/access/calls.py"
    return lambda asked, authorization: {
        name: call(channel, methods[name], fields, authorization) for name, fields in asked.items()
    }


def documented_calls(permission):
    page = (ROOT / "docs/access.md").read_text()
    return set(re.findall(r"`(\w+)`", re.search(rf"^\| `{permission}` \|(.*)\|", page, re.M)[1]))


def test_every_rpc_but_health_and_reflection_needs_a_token(guarded, channel, ask):
    real = guarded.issue()
    for authorization in ("", "Bearer", "Bearer rw_unknown", f"Basic {real}", real):
        answers = ask(requests("any"), authorization)
        assert {type(answer) for answer in answers.values()} == {BadToken}
    assert HealthStub(channel).Check(HealthCheckRequest()).status == HealthCheckResponse.SERVING


@pytest.mark.parametrize("permission", Permission)
def test_a_permission_allows_the_calls_that_the_manual_lists_and_no_other(
    guarded, ask, workspace, permission
):
    token = guarded.issue([workspace], permissions=[permission])
    answers = ask(requests("any"), f"bearer  {token} ")
    allowed = {name for name, answer in answers.items() if not isinstance(answer, NotAllowed)}
    assert allowed == documented_calls("read") | documented_calls(permission)
    del answers["CreateWebhook"]
    reasons = {answer.reason for answer in answers.values() if isinstance(answer, CallError)}
    assert reasons <= {"NOT_ALLOWED", "NOT_FOUND", "UNIMPLEMENTED", "INSUFFICIENT_CREDITS"}


def test_a_lease_also_needs_work_and_a_forced_report_also_cancel(guarded, workspace):
    forced = {"id": "a", "force": True, "attempt": 1, "updates": [{"fail": {"code": "stuck"}}]}
    with Api(guarded.address, token=guarded.issue([workspace], (), ["submit"])) as api:
        api.create("a")
        with pytest.raises(NotAllowed, match="permission work"):
            api.Create(lease={})
    with Api(guarded.address, token=guarded.issue([workspace], (), ["work"])) as api:
        with pytest.raises(NotAllowed, match="permission cancel"):
            api.Report(**forced)
        assert api.BatchReport(reports=[forced]).outcomes[0].reason == "NOT_ALLOWED"
    with Api(guarded.address, token=guarded.issue([workspace], (), ["work", "cancel"])) as api:
        assert api.Report(**forced).operation.done


def outline(answer, *names):
    """An answer without its ids, times and revisions."""
    refused = isinstance(answer, CallError)
    text = f"{answer.reason} {answer}" if refused else MessageToJson(answer, sort_keys=True)
    assert "confidential" not in text
    return re.sub("|".join([r"rwt_[\w-]+", *names, r"[\d.]+"]), "_", text)


@pytest.mark.parametrize("apart", ["workspace", "environment"])
def test_isolated_another_scopes_ids_look_like_ids_that_do_not_exist(
    guarded, ask, workspace, apart
):
    theirs = {"workspace": workspace, "environment": "main"}
    ours = theirs | {apart: f"{theirs[apart]}-other"}
    token = f"Bearer {guarded.issue([ours['workspace']], [ours['environment']], ['*', 'admin'])}"
    with Api(guarded.address, workspace, guarded.issue([workspace])) as owner:
        owner.Grant(points="1", request_id="taken")
        spec = {"id": "taken", "group_id": "taken", "name": "confidential"}
        claim = owner.Create(spec=spec, lease={}, request_id="taken").claim_token
        owner.report("taken", {"request_approval": {"key": "deploy"}}, claim_token=claim)
        owner.create(**spec | {"id": "taken-task"}, generation={"image_count": 1})
        before = owner.list(), owner.GetBalance()

        everywhere = {"workspace": "*", "environment": "*"}
        wide = requests("taken", scope=everywhere)
        wide["Watch"] = {"after_revision": 0, "scope": everywhere}
        found = ask({name: wide[name] for name in ("Watch", "List", "Claim")}, token)
        assert not events_of([found["Watch"]])
        assert not found["List"].operations
        assert not found["Claim"].claim_token

        named = ask(requests("taken", claim, theirs), token)
        assert named.pop("Heartbeat").lost_tokens == [claim]
        assert named.pop("RenewSession").lost_tokens == [claim]
        assert named.pop("OpenSession").notices == [Notice(claim_token=claim, lost=True)]
        assert named.pop("BatchReport").outcomes[0].reason == "NOT_ALLOWED"
        # These are the same for every scope.
        del named["GetReceiptKeys"], named["DeleteOperation"], named["WhoAmI"]
        assert {type(answer) for answer in named.values()} == {NotAllowed}

        with Api(guarded.address, token=token.split()[1]) as api, pytest.raises(ClaimLost):
            api.Claim(claim_token=claim, scope=None)

        taken, absent = (requests(id, claim.replace("taken", id)) for id in ("taken", "absent"))
        for name in taken:
            real, unreal = (ask({name: asked[name]}, token)[name] for asked in (taken, absent))
            # The list of workers shows the caller's own claims, with what they asked for.
            own = ["taken", "absent"] * (name == "ListWorkers")
            assert outline(real, "taken", *own) == outline(unreal, "absent", *own), name
            assert name != "GetBalance" or not real.balance.metered
        assert real.balance.granted_points == "1"
        assert (owner.list(), owner.GetBalance()) == before
