"""How a command under `runwatch exec` reports: through a private socket, to `exec` itself.

The command never gets the claim token, with which an orphan could keep the lease alive. Each
message is a JSON list of a method's name and its arguments; `cli/exec/report_server.py` answers.
"""

import atexit
import functools
import json
import logging
import os
import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, SupportsFloat

from runwatch._output.writer import to_step, to_values
from runwatch._secrets.masking import mask
from runwatch._values.arguments import ExplainsArguments
from runwatch._values.json import require_payload_size, to_json
from runwatch._values.scalars import Money, to_link
from runwatch._worker import updates
from runwatch.shared.errors import CallError, ClaimLost, InvalidField, error_class, too_much
from runwatch.shared.limits import MIB
from runwatch.shared.proto_json import from_json
from runwatch.v1.operation_pb2 import Artifact

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

logger = logging.getLogger("runwatch")

ID_VARIABLE, SOCKET_VARIABLE = "RUNWATCH_ID", "RUNWATCH_SOCKET"
# JSON's escapes can make a checkpoint of 1 MiB six times as long.
MESSAGE_BYTES = 8 * MIB
# These methods get no answer, so they do not wait for `exec`.
UNANSWERED = ("progress", "metrics")


def current() -> "CurrentJob":
    """Returns the job of the `runwatch exec` that started this program.

    Outside `exec` it returns one that is false and records nothing, so a program runs either way.
    """
    return _job_at(os.environ.get(SOCKET_VARIABLE, ""), os.environ.get(ID_VARIABLE, ""))


@functools.cache
def _job_at(path: str, id: str) -> "CurrentJob":
    return CurrentJob(path, id if path else "")


class CurrentJob(ExplainsArguments):
    """The job whose command this program is. Threads, forks and signal handlers may use it.

    Spend, checkpoints and artifacts wait for their commit while a server answers. In an outage
    they return at once, and `exec` sends them later.
    """

    def __init__(self, path: str, id: str) -> None:
        self._path, self._id = path, id
        self._idle = threading.local()
        self._warned_of: set[str] = set()
        self._result: Any = None
        self._result_sent: Any = None
        if path:
            atexit.register(self._send_changed_result)

    # Type checkers would take this method as leave to assign any attribute.
    if not TYPE_CHECKING:

        def __setattr__(self, name, value):
            if name != "result" and not name.startswith("_"):
                raise AttributeError(
                    f"cannot set {name!r} on the current job; only `result` can be"
                )
            super().__setattr__(name, value)

    def __bool__(self) -> bool:
        return bool(self._path)

    def __repr__(self) -> str:
        return f"CurrentJob(id={self.id!r})"

    @property
    def id(self) -> str:
        """The job's id, or "" outside `exec`."""
        return self._id

    @functools.cached_property
    def attempt(self) -> int:
        """The number of this attempt, counted from 1. It is 1 outside `exec`."""
        return self._call("attempt") or 1

    @functools.cached_property
    def input(self) -> Any:
        """The input that the job was created with, or None."""
        return self._call("input")

    @property
    def result(self) -> Any:
        """Set this to a JSON value, and the job ends with it when the command exits."""
        return self._result

    @result.setter
    def result(self, result: Any) -> None:
        plain = _plain_result(result)
        self._call("result", plain)
        self._result, self._result_sent = result, plain

    @property
    def checkpoint(self) -> Any:
        """The last checkpoint that this attempt or an earlier one has saved, or None."""
        return self._call("checkpoint")

    def progress(
        self, current: SupportsFloat, total: SupportsFloat | None = 0, message: str = ""
    ) -> None:
        """Notes how far the work has come, as a claim's `progress` does. It never raises."""
        try:
            told = updates.progress(current, total, message).progress
            # This process may know secrets that `exec` does not.
            message = mask(told.message) if self else ""
            self._call("progress", told.current, told.total, message)
        except (InvalidField, ClaimLost) as error:
            self._warn("progress", error)

    def metrics(
        self,
        values: Mapping[str, SupportsFloat | None] | None = None,
        /,
        *,
        step: SupportsFloat | None = None,
        **more: SupportsFloat | None,
    ) -> None:
        """Adds a point to each named series, as a claim's `metrics` does."""
        given = more if values is None else {**values, **more}
        numbers = to_values(self.id, given, self._warned_of)
        try:
            self._call("metrics", numbers, to_step(self.id, step, self._warned_of))
        except ClaimLost as error:
            self._warn("metrics", error)

    def spend(self, cost_usd: Money, *, key: str = "") -> None:
        """Reports the total that this attempt has spent under `key`."""
        self._call("spend", updates.spend(cost_usd, key).spend.cost_usd, key)

    def add_spend(self, usd: Money, *, key: str = "") -> None:
        """Adds to what has been spent under `key`."""
        self._call("add_spend", updates.add_spend(usd, key).spend.add_usd, key)

    def save_checkpoint(self, checkpoint: Any) -> None:
        """Saves a JSON value for the next attempt to go on from."""
        self._call("save_checkpoint", from_json(updates.save_checkpoint(checkpoint).checkpoint))

    def artifact(
        self,
        name: str,
        url: str | os.PathLike[str] = "",
        *,
        mime_type: str = "",
        size_bytes: int = 0,
        sha256: str = "",
    ) -> None:
        """Links to a file that the work made, as a claim's `artifact` does."""
        link = Artifact(
            name=name, url=to_link(url), mime_type=mime_type, size_bytes=size_bytes, sha256=sha256
        )
        self._call("artifact", {"name": ""} | {key.name: value for key, value in link.ListFields()})

    def _send_changed_result(self) -> None:
        """Sends what was changed in place, as by `job.result["loss"] = 0.3`."""
        try:
            if (plain := _plain_result(self._result)) != self._result_sent:
                self._call("result", plain)
        except CallError as error:
            self._warn("result", error)

    def _warn(self, what: str, error: Exception) -> None:
        if what not in self._warned_of:
            self._warned_of.add(what)
            logger.warning("the %s of %s cannot be recorded: %s", what, self.id, error)

    def _call(self, method: str, *arguments: Any) -> Any:
        if not self:
            return None
        message = json.dumps([method, *arguments]).encode()
        if len(message) > MESSAGE_BYTES:
            raise too_much(method, "is given over 1 MiB; store it elsewhere and pass a link")
        # A connection is taken out while it is in use, so a signal handler makes another, and
        # one whose call was interrupted is never used again.
        idle, process = vars(self._idle), str(os.getpid())
        try:
            connection = idle.pop(process, None) or self._connect()
            connection.send_bytes(message)
            answer = {} if method in UNANSWERED else json.loads(connection.recv_bytes())
        except (OSError, EOFError):
            raise ClaimLost(
                f"the `runwatch exec` of {self.id} takes no more reports: this attempt is over, "
                f"or {self._path} is out of this process's reach"
            ) from None
        idle[process] = connection
        if refusal := answer.get("refusal"):
            raise error_class(refusal.pop("reason"))(**refusal)
        return answer.get("value")

    def _connect(self) -> "Connection":
        # Most programs never get here, and are spared the import.
        from multiprocessing.connection import Client

        connection = Client(self._path, "AF_UNIX")
        # Once `exec` has sent this greeting, it reads all that follows before it ends the job.
        connection.recv_bytes()
        return connection


def _plain_result(result: Any) -> Any:
    value = to_json(result, "result", lenient=True)
    require_payload_size(value, "result")
    return from_json(value)
