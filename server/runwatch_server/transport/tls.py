"""The server's certificate, for gRPC and HTTP alike. Renewed files are taken up while it runs."""

import asyncio
import codecs
import ssl
from pathlib import Path
from typing import Any, NamedTuple, Self

import grpc
import structlog

from runwatch.shared.certificates import certificate_fault, key_fault
from runwatch.shared.errors import SetupError
from runwatch_server.settings import Settings

_log = structlog.get_logger()

_PERIOD_SECONDS = 1


class _Pems(NamedTuple):
    key: bytes
    cert: bytes
    client_ca: bytes | None


class Tls:
    def __init__(self, cert: Path, key: Path, client_ca: Path | None) -> None:
        self._cert, self._key, self._client_ca = cert, key, client_ca
        self._pems = self._read()
        self._context = self._load()

    @classmethod
    def of(cls, settings: Settings) -> Self | None:
        cert, key, client_ca = settings.tls_cert, settings.tls_key, settings.tls_client_ca
        if not (cert or key or client_ca):
            return None
        if not (cert and key):
            raise SetupError("TLS needs both --tls-cert and --tls-key")
        return cls(cert, key, client_ca)

    def for_grpc(self) -> grpc.ServerCredentials:
        given = self._pems

        def renewed() -> grpc.ServerCertificateConfiguration | None:
            """gRPC asks this before each handshake, on a thread of its own."""
            nonlocal given
            if given is self._pems:
                return None
            given = self._pems
            return _configuration(given)

        # The stubs do not know that None means "unchanged".
        fetch: Any = renewed
        mutual = self._client_ca is not None
        return grpc.dynamic_ssl_server_credentials(_configuration(given), fetch, mutual)

    def for_http(self) -> ssl.SSLContext:
        def switch(connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
            connection.context = self._context

        # OpenSSL calls this early in each handshake, also if the client names no server.
        first = self._context
        first.sni_callback = switch
        return first

    async def follow_files(self) -> None:
        """Takes up changed files, until cancelled. While they are unusable, the old ones serve."""
        complaint = ""
        while True:
            await asyncio.sleep(_PERIOD_SECONDS)
            try:
                await asyncio.to_thread(self._renew)
                complaint = ""
            except SetupError as error:
                if complaint != (complaint := str(error)):
                    _log.warning("keeping the old TLS certificate", cause=complaint)

    def _renew(self) -> None:
        if (pems := self._read()) != self._pems:
            self._context, self._pems = self._load(), pems
            _log.info("took up the renewed TLS certificate")

    def _read(self) -> _Pems:
        authority = _pem(self._client_ca) if self._client_ca else None
        return _Pems(_pem(self._key), _pem(self._cert), authority)

    def _load(self) -> ssl.SSLContext:
        """This also tries the files for gRPC, which takes any bytes and fails without a cause."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(self._cert, self._key, password="")
        except OSError as error:
            key, cert = (self._key, _pem(self._key)), (self._cert, _pem(self._cert))
            cause = key_fault(*key, *cert) or certificate_fault(*cert) or error
            raise SetupError(f"--tls-cert and --tls-key cannot be used: {cause}") from None
        if self._client_ca:
            context.verify_mode = ssl.CERT_REQUIRED
            # A resumed session would not be checked against a renewed list of authorities.
            context.options |= ssl.OP_NO_TICKET
            context.num_tickets = 0
            try:
                context.load_verify_locations(self._client_ca)
            except OSError:
                raise SetupError(f"{self._client_ca} holds no PEM certificate") from None
        return context


def _configuration(pems: _Pems) -> grpc.ServerCertificateConfiguration:
    return grpc.ssl_server_certificate_configuration([(pems.key, pems.cert)], pems.client_ca)


def _pem(path: Path) -> bytes:
    try:
        # Unlike Python's ssl module, gRPC cannot read past a byte-order mark.
        return path.read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}") from None
