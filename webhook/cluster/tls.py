"""TLS contexts from PEM in memory."""

import ssl
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from webhook.cluster.errors import ConfigError


def load_pair(context: ssl.SSLContext, certificates: bytes, key: bytes) -> None:
    with TemporaryDirectory() as folder:  # `ssl` loads only from a path; the image keeps it in memory
        paths = Path(folder, "tls.crt"), Path(folder, "tls.key")
        paths[0].write_bytes(certificates)
        paths[1].write_bytes(key)
        context.load_cert_chain(*paths, password="")  # without one, OpenSSL would prompt


class _ClientContext(ssl.SSLContext):
    """Sets the server's name itself, because aiohttp-socks drops a request's `server_hostname`."""

    server_name = ""

    def wrap_bio(self, *args: Any, **options: Any) -> ssl.SSLObject:
        if self.server_name:
            options["server_hostname"] = self.server_name
        return super().wrap_bio(*args, **options)


def client_context(
    ca: bytes, certificates: bytes, key: bytes, server_name: str, verify: bool
) -> ssl.SSLContext:
    """Verifies as Go does. Python's default context, from 3.13, refuses the CAs of older clusters."""
    context = _ClientContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        context.server_name = server_name.encode("idna").decode()
    except UnicodeError:
        raise ConfigError("tls-server-name is not a host name") from None
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # the CA may be an intermediate one
    context.hostname_checks_common_name = False
    if not verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif not ca:
        context.load_default_certs()
    else:
        try:
            context.load_verify_locations(cadata=ca.decode("ascii", "ignore"))
        except (ssl.SSLError, ValueError):
            raise ConfigError("certificate-authority holds no PEM certificate") from None
    if certificates or key:
        try:
            load_pair(context, certificates, key)
        except ssl.SSLError:
            raise ConfigError(
                "client-certificate and client-key must be a PEM certificate and its unencrypted key"
            ) from None
        except OSError as error:
            raise ConfigError(f"client-key needs a temporary folder: {error.strerror}") from None
    return context
