# Generated from asyncio/work.py by `make format`. Edit that file instead.
"""Methods for those who do the work: claims, workers, `track` and reporters."""

from collections.abc import Callable, Mapping
from types import UnionType
from typing import Any, Literal

from runwatch._api.base import ClientBase
from runwatch._api.blocking.claim import Claim
from runwatch._api.blocking.reporter import Reporter
from runwatch._api.specs import Spec
from runwatch._api.tracker import Tracker
from runwatch._api.workers import Worker, WorkerFunction
from runwatch._calls import filters
from runwatch._models.parts import Policy
from runwatch._transport.caller import deadline_after
from runwatch._transport.threads import drive
from runwatch._values.arguments import DecoratorError
from runwatch._values.json import to_json
from runwatch._values.relatives import Work, scope_for, scope_of
from runwatch._values.scalars import Seconds, Several, to_timeout
from runwatch._values.typed import Payload, reader
from runwatch._worker import acquisition
from runwatch._worker.completion import ExitPolicy
from runwatch._worker.exceptions import RetryOn
from runwatch._worker.loop import WorkerConfig
from runwatch._worker.report_sender import ReportSender
from runwatch.shared.enums import KINDS
from runwatch.shared.errors import invalid
from runwatch.v1.operation_pb2 import Scope
from runwatch.v1.worker_service_pb2 import BatchClaimRequest, ClaimRequest, CreateRequest


class WorkMethods(ClientBase):
    def track(
        self,
        name: str = "",
        *,
        id: str = "",
        kind: Literal["run", "job"] = "run",
        input: Any = None,
        group: str = "",
        parent: Work | None = None,
        tags: Mapping[str, str] | None = None,
        policy: Policy | None = None,
        priority: int = 0,
        locks: Several = None,
        account: str | None = None,
        worker: str = "",
        lease: Seconds = 30,
        retry_on: RetryOn = (),
        required: bool = False,
    ) -> Tracker:
        """Publishes the status of a `with` block, or of each call of a decorated function.

        An exception fails the operation and is raised again. If `id` is running elsewhere or has
        ended, WrongState or AlreadyDone is raised before the code starts. If a lock or a limit of
        its group blocks the work, it logs that and waits for its turn. It also waits out the lease
        of a holder that has died, and then takes the next attempt.

        Work with no id, lock, group, parent, account or policy does not wait for an absent server,
        and is recorded once one is back. With `required`, it raises Unreachable instead.
        """
        if callable(name):
            raise DecoratorError('track needs its parentheses, as in @client.track("resize")')
        make = {"run": Spec.run, "job": Spec.job}.get(KINDS.word(KINDS.number(kind, "kind")))
        if make is None:
            raise invalid("kind", f"is {kind!r}; track a run or a job")
        spec = make(
            name,
            id=id,
            group=group,
            parent=parent,
            tags=tags,
            policy=policy,
            priority=priority,
            locks=locks,
            account=account,
        )._message
        if input is not None:
            # Here the input only describes work that runs anyway, so it need not be exact.
            spec.input.CopyFrom(to_json(input, "input", lenient=True))
        request = CreateRequest(
            spec=spec, lease=acquisition.new_lease(worker, lease), scope=scope_of(parent)
        )
        exit_policy = ExitPolicy(retry_on, tracked=True)
        return Tracker(self._own_caller, request, exit_policy, required=required)

    def worker(
        self,
        *names: str,
        input: type[Payload] | UnionType | None = None,
        kinds: Several = None,
        group: str | None = None,
        parent: Work | None = None,
        root: Work | None = None,
        roots_only: bool = False,
        tags: Mapping[str, str] | None = None,
        concurrency: int = 1,
        max_waiting: int = 100,
        worker: str = "",
        lease: Seconds = 30,
        retry_on: RetryOn = (),
        drain: Seconds = 25,
    ) -> Callable[[WorkerFunction[Payload]], Worker]:
        """Makes a function into a worker for operations that have one of `names`.

        The function takes a claim and returns the result. Retryable and the exceptions of
        `retry_on` fail only the attempt. When the worker is stopped, work under way gets `drain`
        seconds to finish, and what is left is requeued.

        Up to `max_waiting` operations give up their place in `concurrency` while they wait for an
        approval or for their children.

        With `input`, such as a pydantic model or a dataclass, the claim's input has that type, and
        work whose input does not fit fails as `bad_input`.
        """
        if not all(isinstance(name, str) for name in names):
            raise invalid("names", 'must be strings, as in @client.worker("resize")')
        if concurrency < 1:
            raise invalid("concurrency", f"is {concurrency}; it must be at least 1")
        if max_waiting < 0:
            raise invalid("max_waiting", f"is {max_waiting}; it must not be negative")
        request = BatchClaimRequest(
            filter=filters.select(
                None,
                kinds,
                names or None,
                group,
                tags,
                parent=parent,
                root=root,
                roots_only=roots_only,
            ),
            lease=acquisition.new_lease(worker, lease),
            scope=scope_for(Scope(), parent, root),
        )
        config = WorkerConfig(
            self._own_caller,
            request,
            concurrency,
            max_waiting,
            to_timeout(drain, "drain"),
            ExitPolicy(retry_on),
            reader(input, "input", "input"),
        )
        return lambda function: Worker(function, config)

    def claim(
        self,
        *,
        ids: Several = None,
        kinds: Several = None,
        names: Several = None,
        group: str | None = None,
        parent: Work | None = None,
        root: Work | None = None,
        roots_only: bool = False,
        tags: Mapping[str, str] | None = None,
        worker: str = "",
        lease: Seconds = 30,
        wait: Seconds | None = 0,
    ) -> Claim | None:
        """Claims a queued operation that matches, or returns None if there is none.

        The highest priority goes first. Within a priority and a name, accounts take turns and each
        one's work goes oldest first. It waits up to `wait` for one; None sets no limit.
        """
        filter = filters.select(
            ids, kinds, names, group, tags, parent=parent, root=root, roots_only=roots_only
        )
        if filter is None:
            return None
        request = ClaimRequest(
            filter=filter,
            lease=acquisition.new_lease(worker, lease),
            scope=scope_for(self._caller.scope(), parent, root),
        )
        deadline = deadline_after(to_timeout(wait, "wait"))
        state = drive(acquisition.claim(self._caller, request, deadline))
        return Claim(state, ExitPolicy()) if state else None

    def attach(self, token: str) -> Claim:
        """Takes up a claim that its holder has detached. Raises ClaimLost if it has run out."""
        if not (token := token.strip("\ufeff \t\r\n")):
            raise invalid("token", "is empty; pass what `detach` returned")
        return Claim(drive(acquisition.attach(self._caller, token)), ExitPolicy())

    def reporter(self, id: str, *, attempt: int = 0, force: bool = False) -> Reporter:
        """Returns an object that reports on an operation without claiming it.

        With `attempt`, its reports are refused once the operation is in another attempt. `force`
        allows `machine_down` and `fail` on work that somebody else has claimed.
        """
        return Reporter(ReportSender(self._caller, id, attempt=attempt, force=force))
