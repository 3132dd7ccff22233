"""The two clients, put together from the methods in `asyncio/` and their blocking twins."""

from typing import Self

from runwatch._api.asyncio.compare import AsyncCompareMethods
from runwatch._api.asyncio.control import AsyncControlMethods
from runwatch._api.asyncio.create import AsyncCreateMethods
from runwatch._api.asyncio.credits import AsyncCreditMethods
from runwatch._api.asyncio.output import AsyncOutputMethods
from runwatch._api.asyncio.read import AsyncReadMethods
from runwatch._api.asyncio.usage import AsyncUsageMethods
from runwatch._api.asyncio.wait import AsyncWaitMethods
from runwatch._api.asyncio.webhooks import AsyncWebhookMethods
from runwatch._api.asyncio.work import AsyncWorkMethods
from runwatch._api.blocking.compare import CompareMethods
from runwatch._api.blocking.control import ControlMethods
from runwatch._api.blocking.create import CreateMethods
from runwatch._api.blocking.credits import CreditMethods
from runwatch._api.blocking.output import OutputMethods
from runwatch._api.blocking.read import ReadMethods
from runwatch._api.blocking.usage import UsageMethods
from runwatch._api.blocking.wait import WaitMethods
from runwatch._api.blocking.webhooks import WebhookMethods
from runwatch._api.blocking.work import WorkMethods
from runwatch._output.registry import close_output
from runwatch._transport.tasks import TASKS
from runwatch._transport.threads import THREADS, drive
from runwatch._worker import sessions


class Client(
    CreateMethods,
    ReadMethods,
    WaitMethods,
    OutputMethods,
    CompareMethods,
    ControlMethods,
    CreditMethods,
    UsageMethods,
    WebhookMethods,
    WorkMethods,
):
    """A blocking client of Runwatch. It connects on first use, and any thread may use it."""

    _runtime = THREADS

    def close(self) -> None:
        """Sends unsent output, and closes the connection once the calls under way have ended.

        A later call reconnects.
        """
        drive(close_output(self._caller))
        drive(sessions.rest(self._caller))
        drive(self._caller.connection.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(
    AsyncCreateMethods,
    AsyncReadMethods,
    AsyncWaitMethods,
    AsyncOutputMethods,
    AsyncCompareMethods,
    AsyncControlMethods,
    AsyncCreditMethods,
    AsyncUsageMethods,
    AsyncWebhookMethods,
    AsyncWorkMethods,
):
    """An asyncio client of Runwatch. It connects on first use, once in each event loop."""

    _runtime = TASKS

    async def close(self) -> None:
        """Sends unsent output, and closes this loop's connection once its calls have ended."""
        await close_output(self._caller)
        await sessions.rest(self._caller)
        await self._caller.connection.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
