"""Accounts, prices, ledger entries, usage reports and what a purge did."""

from collections.abc import Mapping

from runwatch._models import fields
from runwatch._models.fields import Field, Model
from runwatch.shared.enums import ENTRY_KINDS
from runwatch.v1 import credit_service_pb2, usage_service_pb2, worker_service_pb2


class Account(Model[credit_service_pb2.Account]):
    """The limit that applies to an account, and how many of its slots are taken.

    Without `has_own_limit`, its `max_parallel` is the default, which has the name "*".
    """

    _summary = ("name", "active", "max_parallel")

    name = fields.text()
    max_parallel = fields.optional(int)
    has_own_limit = fields.flag()
    active = fields.integer()


class Price(Model[credit_service_pb2.Price]):
    """What generation tasks of one name are charged. It is None once it has been removed."""

    _summary = ("name", "points_per_image")

    name = fields.text()
    points_per_image = fields.optional_money()


class Entry(Model[credit_service_pb2.Entry]):
    """One move of a balance. Its `points` are negative if it took some away."""

    kind: Field[str] = Field(ENTRY_KINDS.word)
    points = fields.money()
    remaining_points = fields.money()
    operation_id = fields.text()
    reason = fields.text()
    actor = fields.text()
    on_behalf_of = fields.text()
    at = fields.time()


class UsageRow(Model[usage_service_pb2.UsageRow]):
    """The cost and the points that accrued under one combination of keys."""

    _summary = ("keys", "cost_usd", "net_charged_points", "operations")

    keys: Field[Mapping[str, str]] = fields.mapping()
    cost_usd = fields.money()
    net_charged_points = fields.money()
    operations = fields.integer()


class Usage(Model[usage_service_pb2.GetUsageResponse]):
    """A usage report: its rows, in the order of their keys, and their total."""

    _summary = ("total",)

    rows = fields.many(UsageRow)
    total = Field(UsageRow)


class PurgeResult(Model[worker_service_pb2.PurgeResponse]):
    """How many operations a purge erased, and how many it left because they are unfinished."""

    _summary = ("purged", "unfinished", "account_renamed_to")

    purged = fields.integer()
    unfinished = fields.integer()
    account_renamed_to = fields.text()
