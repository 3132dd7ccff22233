"""The models show the whole contract, in Python's own types."""

import copy
import pickle
import subprocess
import sys
from collections.abc import Mapping
from datetime import datetime, timedelta
from decimal import Decimal

import pytest
from google.protobuf.descriptor import FieldDescriptor

import runwatch
from runwatch._models.fields import Model
from runwatch.v1.credit_service_pb2 import Balance, Entry
from runwatch.v1.event_pb2 import Event
from runwatch.v1.operation_pb2 import Operation
from runwatch.v1.status_service_pb2 import Group
from runwatch.v1.usage_service_pb2 import UsageRow
from runwatch.v1.webhook_service_pb2 import Delivery, Webhook
from runwatch.v1.worker_service_pb2 import PurgeResponse, ReportOutcome, Worker

KNOWN = {
    "google.protobuf.Timestamp": ({"seconds": 7}, datetime.fromisoformat("1970-01-01T00:00:07Z")),
    "google.protobuf.Duration": ({"seconds": 7}, timedelta(seconds=7)),
    "google.protobuf.Value": ({"number_value": 7}, 7),
}
MONEY = ("usd", "points", "_per_hour", "_per_image", "credits_remaining")
# These make an exception, not an Outcome.
REFUSAL = {f"runwatch.v1.ReportOutcome.{name}" for name in ("code", "reason", "message", "field")}


def check_every_field(message, read, path=""):
    """Sets each field in turn, at any depth, and expects `read()` to show it."""
    for field in message.DESCRIPTOR.fields:
        if field.full_name in REFUSAL:
            continue
        name, kind = field.name, field.message_type
        repeated = hasattr(getattr(message, name), "append")

        def shown(name=name, repeated=repeated):
            value = getattr(read(), name)
            return value[0] if repeated else value

        if kind is None:
            value, expected = scalar(field, name)
            getattr(message, name).append(value) if repeated else setattr(message, name, value)
        elif kind.GetOptions().map_entry:
            value, read_as = scalar(kind.fields_by_name["value"], name)
            getattr(message, name)["key"], expected = value, {"key": read_as}
        elif kind.full_name == "google.protobuf.Struct":
            getattr(message, name).update(expected := {"key": 7})
        elif kind.full_name in KNOWN:
            value, expected = KNOWN[kind.full_name]
            getattr(message, name).MergeFrom(type(getattr(message, name))(**value))
        else:
            inner = getattr(message, name).add() if repeated else getattr(message, name)
            check_every_field(inner, shown, f"{path}{name}.")
            continue
        found = dict(shown()) if isinstance(shown(), Mapping) else shown()
        assert (type(found), found) == (type(expected), expected), path + name
        assert repr(read())


def scalar(field, name):
    if field.enum_type:
        unset, last = field.enum_type.values[0], field.enum_type.values[-1]
        return last.number, last.name.removeprefix(unset.name.removesuffix("UNSPECIFIED")).lower()
    if field.type == FieldDescriptor.TYPE_STRING:
        return ("0.1", Decimal("0.1")) if name.endswith(MONEY) else (name, name)
    return (True, True) if field.type == FieldDescriptor.TYPE_BOOL else (7, 7)


@pytest.mark.parametrize(
    ("kind", "snapshot"),
    [
        (Event, runwatch.Event),
        (Group, runwatch.Group),
        (Balance, runwatch.Balance),
        (Entry, runwatch.Entry),
        (UsageRow, runwatch.UsageRow),
        (PurgeResponse, runwatch.PurgeResult),
        (Webhook, runwatch.Webhook),
        (Delivery, runwatch.Delivery),
        (ReportOutcome, runwatch.Outcome),
        (Worker, runwatch.ListedWorker),
    ],
)
def test_every_field_of_the_contract_is_readable(kind, snapshot):
    message = kind()
    check_every_field(message, lambda: snapshot(message))


def test_a_snapshot_cannot_be_changed():
    run = runwatch.Operation(Operation(id="a", tags={"k": "v"}, result={"list_value": {}}))
    with pytest.raises(AttributeError, match="read-only"):
        run.state = "failed"
    with pytest.raises(TypeError):
        run.tags["k"] = "w"
    run.proto.id = "b"
    run.result.append(1)
    assert (run.id, run.proto.id, run.result) == ("a", "a", [])


def test_snapshots_and_errors_cross_processes():
    event = runwatch.Event(Event(operation={"id": "a"}), "log:3")
    for snapshot in (event, event.operation, runwatch.Policy(timeout=1), runwatch.Spec.job("a")):
        assert isinstance(snapshot, Model)
        assert {pickle.loads(pickle.dumps(snapshot)), copy.deepcopy(snapshot)} == {snapshot}
    assert pickle.loads(pickle.dumps(event)).cursor == "log:3"
    error = pickle.loads(pickle.dumps(runwatch.NotFound("no", field="id", metadata={"k": "v"})))
    assert (str(error), error.field, error.metadata) == ("no", "id", {"k": "v"})


def test_a_newer_servers_state_is_unknown_not_an_error():
    assert runwatch.Operation(Operation(state=99)).state == "unknown"


@pytest.mark.slow
def test_importing_the_client_loads_neither_the_server_nor_the_command_line():
    script = "import runwatch, sys; print(*{name.split('.')[0] for name in sys.modules})"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "runwatch" in loaded
    assert not loaded & {"sqlalchemy", "runwatch_server", "alembic", "typer", "rich", "mcp"}
