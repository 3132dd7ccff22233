"""The rows of a comparison."""

from collections.abc import Mapping

from runwatch._models import fields
from runwatch._models.fields import Field, Model
from runwatch._models.operation import Operation
from runwatch.v1 import output_service_pb2 as pb


class MetricSummary(Model[pb.MetricSummary]):
    """All the points that a series has had, in every attempt. `min` and `max` leave out NaN."""

    _summary = ("last", "min", "max")

    last = Field(float)
    min = Field(float)
    max = Field(float)
    last_step = fields.integer()
    points = fields.integer()


class Comparison(Model[pb.Comparison]):
    """An operation with its input, and a summary of each of its metrics by name."""

    operation = Field(Operation)
    metrics: Field[Mapping[str, MetricSummary]] = fields.mapping(MetricSummary)
