"""An operation's text and metrics, as they are read."""

from runwatch._models import fields
from runwatch._models.fields import Field, Model
from runwatch.v1 import output_service_pb2 as pb


class Chunk(Model[pb.Chunk]):
    """A piece of an operation's text. It may hold part of a line, or many lines."""

    _summary = ("stream", "text", "position")
    _extras = ("dropped_bytes",)

    stream = fields.text()
    text = fields.text()
    attempt = fields.integer()
    at = fields.optional_time()
    position = fields.integer()
    claim = fields.integer()
    restart = fields.flag()

    def __init__(self, proto: pb.Chunk, dropped_bytes: int = 0) -> None:
        self._message, self._dropped_bytes = proto, dropped_bytes

    @property
    def dropped_bytes(self) -> int:
        """How much text, of all streams, came just before this chunk and is no longer kept."""
        return self._dropped_bytes


class Point(Model[pb.Point]):
    """One value of a metric."""

    _summary = ("step", "value")

    step = fields.integer()
    value = Field(float)
    attempt = fields.integer()
    at = fields.time()


class Series(Model[pb.Series]):
    """A metric's points in the order of their writing, or a selection from `total_points`."""

    _summary = ("name", "total_points")

    name = fields.text()
    points = fields.many(Point)
    total_points = fields.integer()
