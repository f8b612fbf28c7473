"""The server's TLS context, whose certificate changes without a restart."""

import asyncio
import logging
import ssl
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from webhook.cluster.tls import load_pair
from webhook.controllers.certificates.issuing import LOOPBACK, PEM_ERRORS, Credentials, service_name, to_pem
from webhook.telemetry.metrics import CERTIFICATE_EXPIRY

log = logging.getLogger(__name__)


class CertificateError(Exception):
    """A certificate or key cannot be used. The message is one line that names it and the cause."""


class Identity:
    """With `client_ca`, a caller must show a certificate that it signed."""

    def __init__(self, client_ca: Path | None = None) -> None:
        self._client_ca = to_pem(_certificates(read_file(client_ca), str(client_ca))) if client_ca else b""
        self.context = self._current = self._new_context()
        """Listen with this one. Each handshake moves on to the context of the latest pair."""
        self.context.sni_callback = self._choose  # called whether or not the client sends a name
        self.ready = asyncio.Event()
        """Set once there is a certificate that the API server should trust."""

    def use(self, chain: bytes, key: bytes, names: tuple[str, str] = ("tls.crt", "tls.key")) -> None:
        """Serve this pair from the next handshake on. If it is bad, the last good one stays."""
        certificates = _certificates(chain, names[0])
        try:
            public_key = load_pem_private_key(key, password=None).public_key()
        except PEM_ERRORS as error:
            raise CertificateError(f"{names[1]} is not a whole, unencrypted PEM private key") from error
        if public_key != certificates[0].public_key():
            raise CertificateError(f"{names[1]} is not the key of the first certificate in {names[0]}")
        context = self._new_context()
        try:
            load_pair(context, to_pem(certificates), key)
        except OSError as error:  # such as a key that is too short for OpenSSL
            raise CertificateError(f"cannot serve {names[0]}: {error}") from error
        self._current = context
        expiry = certificates[0].not_valid_after_utc
        CERTIFICATE_EXPIRY.labels("serving").set(expiry.timestamp())
        log.info("serving a new certificate", extra={"expires": expiry.isoformat()})

    def _choose(self, connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
        connection.context = self._current

    def _new_context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        if self._client_ca:
            context.verify_mode = ssl.CERT_REQUIRED
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # the file may hold an intermediate CA
            context.load_verify_locations(cadata=self._client_ca.decode())
        return context


def use_throwaway(identity: Identity, namespace: str) -> bytes:
    """Serve from a CA that lives only in this process, and return that CA as PEM."""
    credentials = Credentials.new([service_name(namespace), *LOOPBACK], datetime.now(UTC))
    identity.use(*credentials.serving.pem())
    identity.ready.set()
    return to_pem([credentials.ca.certificate])


def read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise CertificateError(f"cannot read {path}: {error.strerror}") from error


def _certificates(pem: bytes, name: str) -> list[x509.Certificate]:
    try:
        certificates = x509.load_pem_x509_certificates(pem)
    except PEM_ERRORS as error:
        raise CertificateError(f"{name} is not a whole PEM certificate") from error
    if pem.count(b"-----BEGIN") != pem.count(b"-----END"):
        raise CertificateError(f"{name} ends in the middle of a certificate")
    return certificates
