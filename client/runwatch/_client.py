"""The two clients, put together from the methods in `_asyncio/` and their blocking twins."""

from typing import Self

from runwatch._asyncio.control import AsyncControlMethods
from runwatch._asyncio.create import AsyncCreateMethods
from runwatch._asyncio.credits import AsyncCreditMethods
from runwatch._asyncio.output import AsyncOutputMethods
from runwatch._asyncio.read import AsyncReadMethods
from runwatch._asyncio.usage import AsyncUsageMethods
from runwatch._asyncio.wait import AsyncWaitMethods
from runwatch._asyncio.webhooks import AsyncWebhookMethods
from runwatch._asyncio.work import AsyncWorkMethods
from runwatch._blocking.control import ControlMethods
from runwatch._blocking.create import CreateMethods
from runwatch._blocking.credits import CreditMethods
from runwatch._blocking.output import OutputMethods
from runwatch._blocking.read import ReadMethods
from runwatch._blocking.usage import UsageMethods
from runwatch._blocking.wait import WaitMethods
from runwatch._blocking.webhooks import WebhookMethods
from runwatch._blocking.work import WorkMethods
from runwatch._output.registry import close_output
from runwatch._transport.tasks import TASKS
from runwatch._transport.threads import THREADS, drive


class Client(
    CreateMethods,
    ReadMethods,
    WaitMethods,
    OutputMethods,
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
        await self._caller.connection.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
