"""The flags that a record from before format 0003 kept to itself, and a caller is now shown."""

from runwatch_server.common.record_pb2 import Record
from runwatch_server.lifecycle import checkpoints


def lacks_flags(record: Record) -> bool:
    operation = record.operation
    if record.checkpoint_digest and not operation.has_checkpoint:
        return True
    return record.metered and not operation.generation.metered


def add_flags(record: Record) -> None:
    checkpoints.note(record, record.checkpoint_digest)
    if record.metered:
        record.operation.generation.metered = True
