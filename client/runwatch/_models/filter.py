"""The filter of a webhook or a worker."""

from collections.abc import Mapping

from runwatch._models import fields
from runwatch._models.fields import Field, Model
from runwatch.shared.enums import KINDS, STATES
from runwatch.v1 import operation_pb2


class Filter(Model[operation_pb2.Filter]):
    """Which operations a webhook is told about, or a worker takes. All that is set must match."""

    ids = fields.many(str)
    kinds: Field[tuple[str, ...]] = fields.many(KINDS.word)
    states: Field[tuple[str, ...]] = fields.many(STATES.word)
    names = fields.many(str)
    group_id = fields.text()
    tags: Field[Mapping[str, str]] = fields.mapping()
    done = fields.optional(bool)
    ended_after = fields.optional_time()
    ended_before = fields.optional_time()
    account = fields.text()
    parent_id = fields.text()
    root_id = fields.text()
    roots_only = fields.flag()
