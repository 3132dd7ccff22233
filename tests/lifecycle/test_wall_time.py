"""An operation's times are shown as the wall clock had them."""

from runwatch.v1.operation_pb2 import Operation
from runwatch_server.common.record_pb2 import Record
from runwatch_server.common.times import HOUR, SECOND, Step
from runwatch_server.lifecycle import wall_time
from tests.lifecycle import work as w


def fill(message):
    """Sets every timestamp that a message can hold, and yields their names."""
    for field in message.DESCRIPTOR.fields:
        if (kind := field.message_type) is None or kind.GetOptions().map_entry:
            continue
        part = getattr(message, field.name)
        if kind.full_name == "google.protobuf.Timestamp":
            part.FromSeconds(7200)
            yield field.full_name, part
        elif kind.file.package == "runwatch.v1":
            yield from fill(part.add() if hasattr(part, "add") else part)


def test_every_time_is_converted_but_those_that_a_provider_gave():
    unmoved = set()
    for kind in ("run", "job", "generation"):
        record = Record(clock_steps=[{"at": 0, "offset": HOUR}])
        times = [*fill(record.operation), *fill(getattr(record.operation, kind))]
        wall_time.convert(record)
        own = {name for name, _ in fill(getattr(Operation(), kind))}
        own |= {name for name, _ in times if name.split(".")[2] not in ("Approval", "Machine")}
        unmoved |= own - {name for name, moment in times if moment.seconds == 3600}
    assert {name.rpartition(".")[0] for name in unmoved} == {"runwatch.v1.Image"}


def test_a_clock_that_keeps_stepping_does_not_grow_a_record():
    work = w.Work().claim(lease=3600)
    for second in range(1, 1000):
        work.wait(1)
        wall_time.follow(work.record, Step(work.now, second * SECOND))
    assert len(work.record.clock_steps) == 1
