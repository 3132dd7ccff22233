"""Authenticates a call by its bearer token or ticket."""

import asyncio
import secrets
import time
from collections.abc import Callable

from runwatch.shared.errors import BadToken
from runwatch_server.common.access import TOKEN_PREFIX, Principal, token_hash
from runwatch_server.kernel import tokens
from runwatch_server.kernel.store import Store
from runwatch_server.rpc.tickets.ticket import TicketCipher, TicketHolder, is_ticket, void_ticket
from runwatch_server.sql.session import Session


class Authenticator:
    def __init__(self, store: Store, on_revoke: Callable[[], None], *, loopback: bool) -> None:
        # The principal of calls without a token, for as long as those are allowed.
        self.anonymous = Principal("") if loopback else None
        # The first reload, which comes before any call, puts the stored key in this one's place.
        self.cipher = TicketCipher(secrets.token_bytes())
        self._store = store
        self._on_revoke = on_revoke
        self._principals: dict[str, Principal] = {}
        self._reloading = asyncio.Lock()
        self._loaded_at = 0.0

    async def identify(self, authorization: str) -> Principal:
        scheme, _, secret = authorization.strip().partition(" ")
        if scheme.lower() != "bearer" or not secret:
            # Another scheme is a proxy's own, unless it holds one of our tokens by mistake.
            if self.anonymous and not _has_token(authorization):
                return self.anonymous
            raise BadToken(
                "send a token from `runwatch token create` as `authorization: Bearer X`",
                metadata={"token": "missing"},
            )
        if is_ticket(secret := secret.strip()):
            return await self._identify_holder(secret)
        sha256 = token_hash(secret)
        if sha256 not in self._principals:
            # Reloading makes a new token work at once.
            await self.reload()
        if principal := self._principals.get(sha256):
            self._end_if_expired(principal)
            principal.require_valid()
            return principal
        if self.anonymous:
            # Its holder expects the token's limits, and would be allowed everything.
            raise BadToken(
                "this server has no tokens, so the one that was sent belongs to another database; "
                "run `runwatch token create` with this server's --db, or send no token"
            )
        raise BadToken("the token is unknown or revoked; get one from `runwatch token create`")

    async def reload(self) -> None:
        """Reads the tokens again. Callers share a read, but not one begun before they asked."""
        asked_at = time.monotonic()
        async with self._reloading:
            if self._loaded_at <= asked_at:
                began_at = time.monotonic()
                stored, secret = await self._store.read_promptly(_read_secrets)
                self._adopt_tokens(stored)
                self._adopt_secret(secret)
                self._loaded_at = began_at

    async def _identify_holder(self, text: str) -> TicketHolder:
        if (holder := self._find_holder(text)) is None:
            # Another replica may have made it with a token or a key that is new to this one.
            await self.reload()
            if (holder := self._find_holder(text)) is None:
                raise void_ticket()
        holder.require_valid()
        return holder

    def _find_holder(self, text: str) -> TicketHolder | None:
        if ticket := self.cipher.read(text):
            issuer = self._principals.get(ticket.issuer) if ticket.issuer else self.anonymous
            if issuer:
                return TicketHolder(ticket, issuer, self.cipher, self._store.now)
        return None

    def _adopt_tokens(self, stored: list[tokens.Token]) -> None:
        known, self._principals = self._principals, {}
        for token in stored:
            if token.revoked_at is None:
                principal = known.pop(token.sha256, None) or _principal_of(token)
                # A rotation brings the expiry forward.
                principal.expires_at = token.expires_at
                self._principals[token.sha256] = principal
                self._end_if_expired(principal)
        for principal in known.values():
            self._end(principal, "the token was revoked")
        if stored and self.anonymous:
            self._end(self.anonymous, "this server now needs a token")
            self.anonymous = None

    def _adopt_secret(self, secret: bytes) -> None:
        if self.cipher.secret != secret:
            self.cipher.retired = True
            self.cipher = TicketCipher(secret)
            self._on_revoke()

    def _end_if_expired(self, principal: Principal) -> None:
        expires_at = principal.expires_at
        if expires_at is not None and expires_at <= self._store.clock.read().wall:
            self._end(principal, "the token has expired")
        else:
            # A wall clock that was wrong for a while must not end a token for good.
            principal.end_cause = ""

    def _end(self, principal: Principal, cause: str) -> None:
        if not principal.end_cause:
            principal.end_cause = cause
            self._on_revoke()


def _has_token(authorization: str) -> bool:
    return any(word.startswith(TOKEN_PREFIX) or is_ticket(word) for word in authorization.split())


def _read_secrets(session: Session) -> tuple[list[tokens.Token], bytes]:
    return tokens.read_tokens(session), tokens.read_ticket_key(session)


def _principal_of(token: tokens.Token) -> Principal:
    reach = token.workspaces, token.environments, token.permissions
    return Principal(token.name, *reach, sha256=token.sha256, expires_at=token.expires_at)
