"""The time that a holder gets to stop, after the server has taken its work away."""

from runwatch.v1 import operation_pb2 as pb
from runwatch_server.common.record_pb2 import Record
from runwatch_server.common.times import assign, micros
from runwatch_server.lifecycle import checkpoints
from runwatch_server.lifecycle.commands import OriginalStopped


def begin(record: Record, at: int) -> None:
    if record.HasField("claim") and (grace := micros(record.operation.policy.cancel_grace)):
        record.winding_down_token = record.claim.token
        assign(record.operation.winding_down_until, at + grace)
        stopping = record.stopping_claim
        stopping.since, stopping.attempt = at, record.operation.attempt
        stopping.worker, stopping.lease = record.operation.holder.worker, record.claim.lease


def is_winding_down(record: Record, token: str) -> bool:
    return bool(token) and record.winding_down_token == token


def attempt_at_work(record: Record) -> int:
    """The attempt to which new output belongs. After a stall, the next one is queued already."""
    return record.stopping_claim.attempt or record.operation.attempt


def holds_back(record: Record) -> bool:
    """Whether queued work waits for a holder to stop: its original's, or its stalled attempt's."""
    return bool(record.winding_down_token) or record.HasField("awaited_original")


def is_over(record: Record) -> bool:
    """Whether the work has ended, and its last holder has stopped too."""
    return record.operation.done and not record.winding_down_token


def finish(record: Record, at: int) -> None:
    record.ClearField("winding_down_token")
    record.ClearField("stopping_claim")
    record.operation.ClearField("winding_down_until")
    _begin_capacity_wait(record, at)


def free_rerun(record: Record, command: OriginalStopped, now: int) -> bool:
    """Lets a rerun be claimed. Returns whether it takes its original's last checkpoint."""
    takes = record.awaited_original.takes_checkpoint and bool(command.checkpoint_digest)
    if takes:
        checkpoints.note(record, command.checkpoint_digest)
    record.ClearField("awaited_original")
    _begin_capacity_wait(record, now)
    return takes


def _begin_capacity_wait(record: Record, at: int) -> None:
    """Waiting for a holder to stop was no lack of capacity."""
    if record.operation.state == pb.STATE_QUEUED and record.HasField("counting_since"):
        record.counting_since = max(record.counting_since, at)
