"""Validates who claims: the lease, the session and the tokens, and how the worker is listed."""

from collections.abc import Sequence

from runwatch.shared.errors import invalid
from runwatch.v1.worker_service_pb2 import BatchClaimRequest, ClaimRequest, CreateRequest
from runwatch_server.common import bounds
from runwatch_server.common.access import ALL, Principal, require_id
from runwatch_server.common.digests import number_of
from runwatch_server.common.record_pb2 import Demand
from runwatch_server.common.selection import Key, Scope, Selection
from runwatch_server.kernel.records.workers import Listing
from runwatch_server.kernel.writes.claim import LeaseTerms, key_of
from runwatch_server.rpc.validation import fields, specs

_Claiming = CreateRequest | ClaimRequest | BatchClaimRequest


def check(request: _Claiming, principal: Principal, selection: Selection) -> LeaseTerms:
    """`selection` is the request's, validated."""
    lease, session = specs.check_lease(request.lease), session_of(request, principal)
    call = fields.number(request.session.call, "session.call")
    places = fields.number(request.session.places, "session.places")
    listing = _listing(request, principal, selection)
    if places and listing.demand is not None:
        listing = listing._replace(number=session, places=places)
    return lease._replace(
        listing=listing, session=session, call=call, by_create=isinstance(request, CreateRequest)
    )


def _listing(request: _Claiming, principal: Principal, selection: Selection) -> Listing:
    name = request.lease.worker
    allowed = [sorted(names or ()) for names in (selection.workspaces, selection.environments)]
    workspace, environment = (names[0] if len(names) == 1 else ALL for names in allowed)
    if isinstance(request, CreateRequest):
        return Listing.of_own_work(name, Scope(workspace, environment))
    demand = Demand(filter=request.filter, workspaces=allowed[0], environments=allowed[1])
    data = demand.SerializeToString(deterministic=True)
    # A scheduler that claims by one id after another is one worker.
    demand.filter.ids[:] = [""] if request.filter.ids else []
    number = number_of(principal.name, name, workspace, environment, demand.filter)
    return Listing(number, name, workspace, environment, 0, data)


def session_of(request: _Claiming, principal: Principal) -> int:
    if not request.HasField("session"):
        return 0
    return session_number(request.session.id, "session.id", principal)


def session_number(id: str, field: str, principal: Principal) -> int:
    """A token for other scopes gets another session, and one that replaces a token the same."""
    if len(require_id(id, field)) < bounds.SHORTEST_SESSION_ID:
        advice = f"use {bounds.SHORTEST_SESSION_ID} characters or more, such as a random UUID"
        raise invalid(field, f"is short enough to be guessed; {advice}")
    allowed = principal.workspaces.allowed, principal.environments.allowed
    return number_of(id, *(",".join(sorted(names or ())) for names in allowed))


def tokens(given: Sequence[str], field: str, principal: Principal) -> list[tuple[str, Key | None]]:
    fields.count(given, bounds.BATCH_ITEMS, field)
    return [(token, permitted_key(token, principal)) for token in given]


def permitted_key(token: str, principal: Principal) -> Key | None:
    key = key_of(token)
    return key if key and principal.reaches(key) else None
