"""The one list of the features: their parts, their services, their retention and their tasks."""

from runwatch_server.common.times import SECOND
from runwatch_server.features.credits.balances import Credits
from runwatch_server.features.credits.service import CreditService
from runwatch_server.features.limits.account_service import AccountService
from runwatch_server.features.limits.part import Limits
from runwatch_server.features.limits.service import LimitsService
from runwatch_server.features.output.part import Output
from runwatch_server.features.output.service import OutputService
from runwatch_server.features.output.writes import forget_appends, forget_output
from runwatch_server.features.purge.service import PurgeService
from runwatch_server.features.usage.part import Usage
from runwatch_server.features.usage.service import UsageService
from runwatch_server.features.webhooks.addresses import AddressPolicy
from runwatch_server.features.webhooks.outbox import Outbox
from runwatch_server.features.webhooks.senders import Senders
from runwatch_server.features.webhooks.service import WebhookService
from runwatch_server.features.webhooks.writes import forget_deliveries
from runwatch_server.kernel.interface import Parts
from runwatch_server.kernel.store import Task
from runwatch_server.kernel.write import Write
from runwatch_server.settings import Settings
from runwatch_server.sql import schema

# It has the tables of every feature, now that all have been imported.
METADATA = schema.metadata

PARTS = Parts(gatekeeper=Limits, others=(Credits, Usage, Output, Outbox))


def services(settings: Settings) -> list[object]:
    return [
        LimitsService(),
        CreditService(),
        AccountService(),
        UsageService(settings.tuning.usage_page_bytes),
        OutputService(settings),
        WebhookService(AddressPolicy(settings.webhook_allow)),
        PurgeService(),
    ]


def retention(settings: Settings) -> dict[str, Write[bool]]:
    return {
        "output": forget_output(int(settings.keep_output * SECOND)),
        "appends": forget_appends(),
        "deliveries": forget_deliveries(),
    }


def tasks(settings: Settings) -> dict[str, Task]:
    return {"webhooks": Senders(settings)}
