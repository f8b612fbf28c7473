"""Makes, reads and renews a CA and its serving certificate. No I/O, and the caller tells the time."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from ipaddress import IPv4Address
from typing import Self

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

CA_LIFETIME = timedelta(days=3650)
SERVING_LIFETIME = timedelta(days=365)
BACKDATING = timedelta(hours=1)  # the API server's clock may be behind ours

LOOPBACK = (x509.DNSName("localhost"), x509.IPAddress(IPv4Address("127.0.0.1")))
PEM_ERRORS = (ValueError, TypeError, UnsupportedAlgorithm, x509.InvalidVersion)
"""What `cryptography` raises for a certificate or key that it cannot read."""


def service_name(namespace: str) -> x509.DNSName:
    return x509.DNSName(f"nodeshare.{namespace}.svc")


def to_pem(certificates: Iterable[x509.Certificate]) -> bytes:
    return b"".join(each.public_bytes(Encoding.PEM) for each in certificates)


@dataclass(frozen=True, eq=False)
class Pair:
    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey

    @classmethod
    def read(cls, data: Mapping[str, bytes], stem: str) -> Self | None:
        """From `STEM.crt` and `STEM.key`; None unless both are there and belong together."""
        try:
            certificate = x509.load_pem_x509_certificate(data.get(f"{stem}.crt", b""))
            key = load_pem_private_key(data.get(f"{stem}.key", b""), password=None)
            if isinstance(key, ec.EllipticCurvePrivateKey) and key.public_key() == certificate.public_key():
                return cls(certificate, key)
        except PEM_ERRORS:
            pass
        return None

    def pem(self) -> tuple[bytes, bytes]:
        key = self.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        return to_pem([self.certificate]), key

    def is_fresh(self, now: datetime) -> bool:
        """In the first two thirds of its life."""
        start, end = self.certificate.not_valid_before_utc, self.certificate.not_valid_after_utc
        return start <= now < end - (end - start) / 3


@dataclass(frozen=True)
class Credentials:
    """What the Secret holds."""

    ca: Pair
    serving: Pair

    @classmethod
    def new(cls, names: Sequence[x509.GeneralName], now: datetime) -> Self:
        ca = new_ca(now - BACKDATING, now + CA_LIFETIME)
        return cls(ca, new_serving(ca, names, now - BACKDATING, now + SERVING_LIFETIME))

    @classmethod
    def read(cls, data: Mapping[str, bytes], name: x509.DNSName) -> Self | None:
        """None unless the API server would accept them for that name."""
        ca, serving = Pair.read(data, "ca"), Pair.read(data, "tls")
        if not ca or not serving:
            return None
        try:
            serving.certificate.verify_directly_issued_by(ca.certificate)
            names = serving.certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        except (*PEM_ERRORS, InvalidSignature, x509.ExtensionNotFound):
            return None
        return cls(ca, serving) if name in names else None

    def data(self) -> dict[str, bytes]:
        keys = ("ca.crt", "ca.key", "tls.crt", "tls.key")
        return dict(zip(keys, (*self.ca.pem(), *self.serving.pem()), strict=True))

    def is_valid(self, now: datetime) -> bool:
        certificates = (self.ca.certificate, self.serving.certificate)
        return all(each.not_valid_before_utc <= now < each.not_valid_after_utc for each in certificates)

    def renewed(self, name: x509.DNSName, now: datetime) -> Self:
        """Itself, while nothing is due."""
        if not self.ca.is_fresh(now):
            return self.new([name], now)
        if not self.serving.is_fresh(now):
            return replace(
                self, serving=new_serving(self.ca, [name], now - BACKDATING, now + SERVING_LIFETIME)
            )
        return self


def new_ca(start: datetime, end: datetime) -> Pair:
    key = ec.generate_private_key(ec.SECP256R1())
    identifier = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
    name = _name(f"nodeshare CA {identifier.digest[:4].hex()}")  # two in one bundle can be told apart
    usage = x509.KeyUsage(
        digital_signature=False,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=True,
        crl_sign=False,
        encipher_only=False,
        decipher_only=False,
    )
    builder = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), start, end)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(identifier, critical=False)
    )
    return Pair(builder.sign(key, hashes.SHA256()), key)


def new_serving(ca: Pair, names: Sequence[x509.GeneralName], start: datetime, end: datetime) -> Pair:
    key = ec.generate_private_key(ec.SECP256R1())
    issuer, subject = ca.certificate.subject, _name("nodeshare")
    builder = (
        x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number(), start, end)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(ca.key.public_key()), critical=False
        )
    )
    return Pair(builder.sign(ca.key, hashes.SHA256()), key)


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])
