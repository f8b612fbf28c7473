"""Certificates as someone else would issue them."""

from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


def self_signed(name="localhost", key=None, encryption=None):
    """A certificate that is its own CA, good for a server or a client, and its key: both as PEM."""
    key = key or ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name.from_rfc4514_string(f"CN=test-{x509.random_serial_number()}")
    start = datetime.now(UTC) - timedelta(hours=1)
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), 1, start, start + timedelta(days=30))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    key_pem = key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, encryption or NoEncryption())
    return certificate.public_bytes(Encoding.PEM), key_pem


def write(folder, pair, stem="tls"):
    """The paths of `STEM.crt` and `STEM.key`."""
    paths = folder / f"{stem}.crt", folder / f"{stem}.key"
    for path, pem in zip(paths, pair, strict=True):
        path.write_bytes(pem)
    return paths
