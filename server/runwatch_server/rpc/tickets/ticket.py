"""What a ticket says, and its text. The text is encrypted, so nothing needs to be stored."""

import base64
import hmac
import os
from collections.abc import Callable

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from runwatch.shared.errors import BadToken
from runwatch_server.common.access import Permission, Principal

_PREFIX = "rwt_"
_NONCE_BYTES = 12


class Ticket(msgspec.Struct, array_like=True, frozen=True):
    """Replicas of different releases read each other's tickets, so only add fields at the end."""

    # The hash of the token that made it. It is empty if the server needed no token.
    issuer: str
    # In stored time.
    expires_at: int
    workspace: str
    environment: str
    # Exactly one of these three is set.
    ids: list[str]
    group_id: str
    account: str
    streams: list[str]
    with_results: bool


def is_ticket(secret: str) -> bool:
    return secret.startswith(_PREFIX)


class TicketCipher:
    """Turns tickets into text and back, under a key that is derived from a stored secret."""

    def __init__(self, secret: bytes) -> None:
        self.secret = secret
        # A cipher is retired once a newer secret has taken its secret's place.
        self.retired = False
        self._cipher = AESGCM(hmac.digest(secret, b"runwatch tickets", "sha256"))

    def write(self, ticket: Ticket) -> str:
        nonce = os.urandom(_NONCE_BYTES)
        sealed = nonce + self._cipher.encrypt(nonce, msgspec.msgpack.encode(ticket), None)
        return _PREFIX + base64.urlsafe_b64encode(sealed).decode().rstrip("=")

    def read(self, text: str) -> Ticket | None:
        try:
            sealed = base64.urlsafe_b64decode(text.removeprefix(_PREFIX) + "==")
            plain = self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None)
        except (ValueError, InvalidTag):
            return None
        return msgspec.msgpack.decode(plain, type=Ticket)


class TicketHolder(Principal):
    def __init__(
        self, ticket: Ticket, issuer: Principal, cipher: TicketCipher, now: Callable[[], int]
    ) -> None:
        super().__init__("ticket", [ticket.workspace], [ticket.environment], [Permission.READ])
        self.ticket = ticket
        self._issuer, self._cipher, self._now = issuer, cipher, now

    def require_valid(self) -> None:
        if self._now() >= self.ticket.expires_at:
            raise expired_ticket()
        if self._issuer.end_cause or self._cipher.retired:
            raise void_ticket()


def expired_ticket() -> BadToken:
    return BadToken("the ticket has expired; get a new one")


def void_ticket() -> BadToken:
    return BadToken("the ticket is unknown, or the token that made it has ended; get a new one")
