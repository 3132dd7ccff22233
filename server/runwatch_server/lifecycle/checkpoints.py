"""What a record says of its checkpoint, which is stored beside it."""

from runwatch_server.common.record_pb2 import Record


def note(record: Record, digest: bytes) -> None:
    """An empty digest means that there is no checkpoint."""
    record.checkpoint_digest = digest
    record.operation.has_checkpoint = bool(digest)


def is_unmarked(record: Record) -> bool:
    """Whether it has a checkpoint from before format 0003, which had no `has_checkpoint`."""
    return bool(record.checkpoint_digest) and not record.operation.has_checkpoint
