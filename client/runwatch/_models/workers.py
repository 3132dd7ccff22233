"""The workers that a server lists."""

from runwatch._models import fields
from runwatch._models.fields import Field, Model
from runwatch._models.filter import Filter
from runwatch._models.parts import Scope
from runwatch.v1 import worker_service_pb2 as pb


class ListedWorker(Model[pb.Worker]):
    """A worker that the server has heard from in the last minute.

    Its `filter` is None if it does only the work that it creates or is handed, and its `places`
    is 0 if it has not said how much it does at once.
    """

    _summary = ("name", "active", "places", "draining")

    name = fields.text()
    filter = fields.optional(Filter)
    places = fields.integer()
    active = fields.integer()
    waiting = fields.integer()
    draining = fields.flag()
    started_at = fields.time()
    last_heard_at = fields.time()
    scope = Field(Scope)
