"""PEM files, checked and put in the one form that Java, librdkafka and Python all read."""

import ssl
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)

from ...schemas.errors import UsageError


def read_certificates(path: Path) -> str:
    try:
        certificates = x509.load_pem_x509_certificates(_read(path))
    except (ValueError, x509.InvalidVersion):
        raise UsageError(f"{path} holds no certificate in PEM form") from None
    return "".join(each.public_bytes(Encoding.PEM).decode() for each in certificates)


def read_private_key(path: Path, password: str | None, chain: str) -> str:
    """As PKCS #8 without a password, since Java reads few other forms."""
    try:
        key = load_pem_private_key(_read(path), password.encode() if password else None)
    except TypeError:
        cause = "is not encrypted, so remove" if password else "is encrypted, so give"
        raise UsageError(f"the key in {path} {cause} 'key_password'") from None
    except (ValueError, UnsupportedAlgorithm):
        cause = ", or 'key_password' is wrong" if password else ""
        raise UsageError(f"{path} holds no private key in PEM form{cause}") from None
    if key.public_key() != x509.load_pem_x509_certificates(chain.encode())[0].public_key():
        raise UsageError(f"the key in {path} does not belong to the certificate in 'cert_file'")
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()


def tls_context(confluent: dict[str, Any], checks_hostname: bool) -> ssl.SSLContext:
    """From the contents of the files, which an executor need not have."""
    authority = {"cafile": confluent.get("ssl.ca.location"), "cadata": confluent.get("ssl.ca.pem")}
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = checks_hostname
    if any(authority.values()):
        context.load_verify_locations(**authority)
    else:
        context.load_default_certs()
    if "ssl.key.pem" in confluent:
        # Python reads a key only from a file. Only this user can read that one.
        with NamedTemporaryFile("w") as file:
            file.write(confluent["ssl.certificate.pem"] + confluent["ssl.key.pem"])
            file.flush()
            context.load_cert_chain(file.name)
    return context


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
