"""Tells who is calling."""

import asyncio
import time
from collections.abc import Callable, Iterable

from runwatch._errors import BadToken
from runwatch_server.access import Caller, token_hash
from runwatch_server.store import tokens
from runwatch_server.store.store import Store


class Gate:
    def __init__(self, store: Store, on_revoke: Callable[[], None], *, loopback: bool) -> None:
        # Whoever calls without a token, for as long as that is allowed.
        self.anonymous = Caller("") if loopback else None
        self._store = store
        self._on_revoke = on_revoke
        self._callers: dict[str, Caller] = {}
        self._reloading = asyncio.Lock()
        self._loaded_at = 0.0

    async def identify(self, metadata: Iterable[tuple[str, str | bytes]]) -> Caller:
        header = next((value for name, value in metadata if name == "authorization"), "")
        scheme, _, secret = str(header).strip().partition(" ")
        if scheme.lower() != "bearer":
            if self.anonymous:
                return self.anonymous
            raise BadToken("send a token from `runwatch token create` as `authorization: Bearer X`")
        sha256 = token_hash(secret.strip())
        if sha256 not in self._callers:
            # So that a token works as soon as it is made, and the first is not taken for none.
            await self.reload()
        if caller := self._callers.get(sha256, self.anonymous):
            return caller
        raise BadToken("the token is unknown or revoked; get one from `runwatch token create`")

    async def reload(self) -> None:
        """Callers share a read, but never one that began before they asked."""
        asked_at = time.monotonic()
        async with self._reloading:
            if self._loaded_at <= asked_at:
                began_at = time.monotonic()
                self._adopt(await self._store.read_promptly(tokens.read_tokens))
                self._loaded_at = began_at

    def _adopt(self, stored: list[tokens.Token]) -> None:
        known, self._callers = self._callers, {}
        for token in stored:
            if token.revoked_at is None:
                caller = known.pop(token.sha256, None)
                self._callers[token.sha256] = caller or Caller(
                    token.name, token.workspaces, token.environments, token.permissions
                )
        gone = list(known.values())
        if stored and self.anonymous:
            gone.append(self.anonymous)
            self.anonymous = None
        for caller in gone:
            caller.revoked = True
        if gone:
            self._on_revoke()
