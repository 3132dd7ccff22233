"""What a record says of its checkpoint, which is stored beside it."""

from runwatch_server.common.record_pb2 import Record


def note(record: Record, digest: bytes) -> None:
    """An empty digest means that there is no checkpoint."""
    record.checkpoint_digest = digest
    record.operation.has_checkpoint = bool(digest)
