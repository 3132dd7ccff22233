"""Creating work."""

from collections.abc import Callable, Coroutine, Iterable
from typing import Any, Concatenate, ParamSpec

from runwatch._binding import described_as
from runwatch._errors import CallError
from runwatch._snapshots.operation import Operation
from runwatch._specs import Spec
from runwatch._transport.batching import cut
from runwatch._transport.caller import Caller, new_request_id
from runwatch._values import wrong_type
from runwatch.v1.worker_service_pb2 import BatchCreateRequest, CreateRequest

P = ParamSpec("P")


def _creating(
    make: Callable[P, Spec],
) -> Callable[Concatenate[Caller, P], Coroutine[Any, Any, Operation]]:
    async def create(caller: Caller, /, *args: P.args, **options: P.kwargs) -> Operation:
        spec = make(*args, **options)._message
        request = CreateRequest(spec=spec, request_id=new_request_id(), scope=caller.scope())
        return Operation((await caller.call("Create", request)).operation)

    return described_as(make, create, name=f"create_{make.__name__}", returns=Operation)


create_run = _creating(Spec.run)
create_job = _creating(Spec.job)
create_generation = _creating(Spec.generation)


async def create_batch(caller: Caller, specs: Iterable[Spec]) -> list[str]:
    """Gives the ids, in order. Up to 1,000 specs in 2 MiB are created all or none.

    More go in several such steps. If one is refused, the error's `metadata["created"]` says how
    many the earlier steps created.
    """
    messages = []
    for place, spec in enumerate(specs):
        if not isinstance(spec, Spec):
            raise wrong_type(f"specs[{place}]", spec, "Spec.run(), Spec.job() or Spec.generation()")
        messages.append(spec._message)
    ids: list[str] = []
    for batch in cut(messages, lambda message: message.ByteSize()):
        request = BatchCreateRequest(specs=batch, request_id=new_request_id(), scope=caller.scope())
        try:
            ids += (await caller.call("BatchCreate", request)).ids
        except CallError as error:
            error.metadata["created"] = str(len(ids))
            if ids:
                error.add_note(f"The first {len(ids)} specs were created before this step.")
            raise
    return ids
