"""Certificates that someone else, such as cert-manager, keeps in two files."""

import asyncio
import logging
from pathlib import Path

from webhook.controllers.certificates.identity import CertificateError, Identity, read_file

log = logging.getLogger(__name__)

POLL_SECONDS = 1  # contents are compared, because the kubelet swaps a symlink and times prove nothing


async def follow_files(identity: Identity, cert: Path, key: Path) -> None:
    """Load the pair, raising `CertificateError` if it is bad, and then reload it for ever."""
    names = (str(cert), str(key))
    served = read_file(cert), read_file(key)
    identity.use(*served, names)
    identity.ready.set()
    complaint = ""
    while True:
        await asyncio.sleep(POLL_SECONDS)
        try:
            if (found := (read_file(cert), read_file(key))) != served:
                identity.use(*found, names)
            served, complaint = found, ""
        except CertificateError as error:
            if str(error) != complaint:
                log.warning("keeping the last good certificate: %s", error)
            complaint = str(error)
