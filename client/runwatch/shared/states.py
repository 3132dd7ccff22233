"""The states in which an operation has ended, and those in which it has not."""

from runwatch.v1 import operation_pb2 as pb

FINAL = frozenset({pb.STATE_SUCCEEDED, pb.STATE_FAILED, pb.STATE_CANCELLED, pb.STATE_TIMED_OUT})
UNFINISHED = frozenset(pb.State.values()) - FINAL - {pb.STATE_UNSPECIFIED}
