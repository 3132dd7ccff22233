"""SetAccount and ListAccounts of runwatch.v1.CreditService."""

from collections.abc import Sequence

from runwatch.shared.errors import invalid
from runwatch.v1 import credit_service_pb2 as pb
from runwatch_server.common import bounds
from runwatch_server.common.access import Permission
from runwatch_server.common.formatting import quoted
from runwatch_server.common.record_pb2 import PageToken
from runwatch_server.common.selection import Scope
from runwatch_server.features.limits import accounts
from runwatch_server.features.limits.writes import set_account
from runwatch_server.kernel.gates import Gate
from runwatch_server.rpc.call import Call
from runwatch_server.rpc.dispatch import needs
from runwatch_server.rpc.validation import fields, paging
from runwatch_server.sql.session import Session


class AccountService:
    @needs(Permission.BILLING)
    async def SetAccount(self, request: pb.SetAccountRequest, call: Call) -> pb.SetAccountResponse:
        scope, store = call.principal.scope(request.scope), call.backend.store
        gate = accounts.gate_named(scope, fields.label(request.account, "account", required=True))
        limit = fields.number(request.max_parallel, "max_parallel")
        is_given = request.HasField("max_parallel")
        _check_clear(request.clear, is_given)
        if is_given or request.clear:
            write = set_account(gate, limit if is_given else None)
            return pb.SetAccountResponse(account=await store.write(write))
        (account,) = await store.read(accounts.read_accounts, [gate])
        return pb.SetAccountResponse(account=account)

    @needs(Permission.READ)
    async def ListAccounts(
        self, request: pb.ListAccountsRequest, call: Call
    ) -> pb.ListAccountsResponse:
        scope, size = call.principal.scope(request.scope), paging.page_size(request.page_size)
        names, query = fields.labels(request.accounts, "accounts"), ("ListAccounts", *scope)
        after = fields.label(paging.read_token(request.page_token, *query).text, "page_token")
        response, last = await call.backend.store.read(_read_page, scope, names, after, size)
        if last:
            response.next_page_token = paging.write_token(PageToken(text=last), *query)
        return response


def _read_page(
    session: Session, scope: Scope, names: list[str], after: str, size: int
) -> tuple[pb.ListAccountsResponse, str]:
    """Returns the page, and its last name if another page follows."""
    gates, last = [accounts.gate_named(scope, name) for name in names], ""
    if not names:
        found = accounts.read_names(session, scope, after, size + 1)
        gates = [Gate.of_account(scope, name) for name in found[:size]]
        last = found[size - 1] if len(found) > size else ""
    default, *page = accounts.read_accounts(session, [Gate.of_account(scope, ""), *gates])
    limit = default.max_parallel if default.has_own_limit else None
    return pb.ListAccountsResponse(accounts=page, default_max_parallel=limit), last


def _check_clear(clear: Sequence[str], is_given: bool) -> None:
    for place, name in enumerate(fields.labels(clear, "clear", bounds.BATCH_ITEMS)):
        if name.strip().lower() != "max_parallel":
            raise invalid(f"clear[{place}]", f"is {quoted(name)}; only max_parallel can be cleared")
        if is_given:
            raise invalid(f"clear[{place}]", "names max_parallel, which is also set; keep one")
