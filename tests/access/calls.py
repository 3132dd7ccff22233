"""A well-formed request for every RPC that a server offers."""

import grpc
from google.protobuf import descriptor_pool
from google.protobuf.message_factory import GetMessageClass
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest
from grpc_reflection.v1alpha.reflection_pb2_grpc import ServerReflectionStub

import runwatch_server.transport.grpc_server  # noqa: F401 (it puts every descriptor in the pool)
from runwatch.shared.errors import CallError
from tests.support.api import refusal

OPEN_SERVICES = {"grpc.health.v1.Health", "grpc.reflection.v1alpha.ServerReflection"}
SESSION = "session-of-the-test"


def served_methods(channel):
    """Asked of the running server, so that a new service or RPC cannot be overlooked."""
    asked = iter([ServerReflectionRequest(list_services="")])
    (answer,) = ServerReflectionStub(channel).ServerReflectionInfo(asked, timeout=60)
    names = {service.name for service in answer.list_services_response.service}
    services = map(descriptor_pool.Default().FindServiceByName, names - OPEN_SERVICES)
    return {method.name: method for service in services for method in service.methods}


def requests(id, claim_token="", scope=None):
    """`id` names a run, its group and a payment; `ID-task` is a generation task.

    Those that create come last, so that the others find nothing of the caller's own.
    """
    scoped = {"scope": scope}
    parent = "workspaces/{workspace}/environments/{environment}/".format(**scope) if scope else ""
    name = {"name": f"{parent}operations/{id}"}
    report = {"id": id, "claim_token": claim_token, "updates": [{"cancelled": {}}], **scoped}
    return {
        "Get": {"id": id, **scoped},
        "Watch": {"filter": {"ids": [id]}, "after_revision": 0, **scoped},
        "List": {"filter": {"group_id": id}, **scoped},
        "ListEvents": {"id": id, **scoped},
        "WaitImages": {"id": f"{id}-task", **scoped},
        "GetGroup": {"group_id": id, **scoped},
        "ReadOutput": {"id": id, **scoped},
        "ReadLines": {"id": id, "before": 1, **scoped},
        "GetMetrics": {"id": id, **scoped},
        "Compare": {"filter": {"ids": [id]}, **scoped},
        "Append": {"id": id, "claim_token": claim_token, "chunks": [{"text": "a"}], **scoped},
        "GetBalance": scoped,
        "ListEntries": scoped,
        "ListBalances": scoped,
        "ListAccounts": scoped,
        "ListPrices": scoped,
        "GetUsage": {"filter": {"group_id": id}, **scoped},
        "GetOverview": scoped,
        "Purge": {"filter": {"ids": [id]}, **scoped},
        # The URL is refused, so that no webhook is left that would connect anywhere.
        "CreateWebhook": {"url": "none", **scoped},
        "ListWebhooks": scoped,
        "RotateWebhookSecret": {"id": id, **scoped},
        "DeleteWebhook": {"id": id, **scoped},
        "ListDeliveries": {"webhook_id": id, **scoped},
        "Redeliver": {"webhook_id": id, **scoped},
        "Refund": {"id": f"{id}-task", "request_id": f"{id}-r", **scoped},
        "Adjust": {"id": id, "usd": "1", "request_id": f"{id}-a", **scoped},
        "Debit": {"points": "1", "request_id": f"{id}-d", **scoped},
        "GetReceiptKeys": {},
        "WhoAmI": {},
        "CreateTicket": {"ids": [id], **scoped},
        "GetOperation": name,
        "WaitOperation": {**name, "timeout": {}},
        "ListOperations": {"name": f"{parent}operations"},
        "DeleteOperation": name,
        "Claim": {"filter": {"group_id": id}, **scoped},
        "BatchClaim": {"filter": {"group_id": id}, **scoped},
        "BatchGet": {"ids": [id], **scoped},
        "Rerun": {"id": id, **scoped},
        "Heartbeat": {"claim_tokens": [claim_token]},
        "OpenSession": {"session_id": SESSION, "claim_tokens": [claim_token]},
        "RenewSession": {"session_id": SESSION, "claim_tokens": [claim_token]},
        "ListWorkers": scoped,
        "Decide": {"id": id, "key": "deploy", "decision": "DECISION_APPROVED", **scoped},
        "Report": report,
        "BatchReport": {"reports": [report]},
        "Cancel": {"id": id, **scoped},
        "CancelGroup": {"group_id": id, **scoped},
        "CancelOperation": name,
        "SetGroup": {"group_id": id, **scoped},
        "SetAccount": {"account": id, "max_parallel": 1, **scoped},
        "SetPrice": {"name": id, "points_per_image": "1", **scoped},
        "Create": {"spec": {"id": id}, "request_id": id, **scoped},
        "BatchCreate": {"specs": [{"id": f"{id}-task"}], **scoped},
        "Grant": {"points": "1", "request_id": id, **scoped},
    }


def call(channel, method, fields, authorization):
    """Gives the answer, a stream's first, or the refusal."""
    request = GetMessageClass(method.input_type)(**fields)
    rpc = channel.unary_stream(
        f"/{method.containing_service.full_name}/{method.name}",
        response_deserializer=GetMessageClass(method.output_type).FromString,
    )
    metadata = [("authorization", authorization)] if authorization else []
    answers = rpc(request.SerializeToString(), 60, metadata)
    try:
        return next(answers)
    except grpc.RpcError as error:
        if isinstance(refused := refusal(error), CallError):
            return refused
        raise
    finally:
        answers.cancel()
