"""The time that a holder gets to stop, after the server has ended its work."""

from runwatch.v1 import operation_pb2 as pb
from runwatch_server.common.record_pb2 import Record
from runwatch_server.common.times import assign, micros
from runwatch_server.lifecycle.commands import OriginalStopped


def begin(record: Record, at: int) -> None:
    if record.HasField("claim") and (grace := micros(record.operation.policy.cancel_grace)):
        record.winding_down_token = record.claim.token
        assign(record.operation.winding_down_until, at + grace)


def is_winding_down(record: Record, token: str) -> bool:
    return bool(token) and record.winding_down_token == token


def is_over(record: Record) -> bool:
    """Whether the work has ended, and its last holder has stopped too."""
    return record.operation.done and not record.winding_down_token


def finish(record: Record, _at: int) -> None:
    record.ClearField("winding_down_token")
    record.operation.ClearField("winding_down_until")


def free_rerun(record: Record, command: OriginalStopped, now: int) -> bool:
    """Lets a rerun be claimed. Returns whether it takes its original's last checkpoint."""
    takes = record.awaited_original.takes_checkpoint and bool(command.checkpoint_digest)
    if takes:
        record.checkpoint_digest = command.checkpoint_digest
    record.ClearField("awaited_original")
    if record.operation.state == pb.STATE_QUEUED and record.HasField("counting_since"):
        # Waiting for the original was no lack of capacity.
        record.counting_since = max(record.counting_since, now)
    return takes
