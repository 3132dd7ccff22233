"""Says what is wrong with a certificate and its key. gRPC takes any bytes, and then just fails."""

import re
from pathlib import Path

_CERTIFICATE = re.compile(rb"-----BEGIN [A-Z0-9 ]*CERTIFICATE-----")
_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY-----")
_ENCRYPTED = re.compile(rb"-----BEGIN ENCRYPTED PRIVATE KEY-----|Proc-Type: 4,ENCRYPTED")
_MISMATCHES = ("KEY_VALUES_MISMATCH", "KEY_TYPE_MISMATCH", "NO_CERTIFICATE_ASSIGNED")


def certificate_fault(path: Path, pem: bytes) -> str | None:
    if _CERTIFICATE.search(pem):
        return None
    return f"{path} holds no PEM certificate" + (", but a private key" if _KEY.search(pem) else "")


def key_fault(path: Path, pem: bytes, cert_path: Path, cert_pem: bytes) -> str | None:
    if not _KEY.search(pem):
        if _KEY.search(cert_pem) and not _CERTIFICATE.search(cert_pem):
            return f"{path} holds no private key, and {cert_path} does; the two are swapped"
        return f"{path} holds no PEM private key"
    if _ENCRYPTED.search(pem):
        return f"{path} is encrypted; decrypt it with `openssl pkey -in {path} -out NEW_FILE`"
    # The ssl module reads only files, and a pipe cannot be read a second time.
    if not (_CERTIFICATE.search(cert_pem) and path.is_file() and cert_path.is_file()):
        return None
    # Most programs never get here, and are spared the import.
    import ssl

    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_cert_chain(cert_path, path, password="")
    except ssl.SSLError as error:
        if error.reason in _MISMATCHES:
            return f"{path} is not the key of the certificate in {cert_path}"
        # Other refusals, as of a short key, are the policy of a library that gRPC does not use.
        if "PEM lib" in str(error):
            return f"{path} or {cert_path} is damaged"
    return None
