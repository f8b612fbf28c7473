"""Which CAs the registration lists, and which pair a replica serves, so that no change of CA drops a call.

A new CA joins the old one in `caBundle`; replicas serve from it once it has settled there; the old one leaves
after the overlap. Each replica judges this alone, by its own monotonic clock.
"""

from collections.abc import Mapping

from cryptography import x509

from webhook.controllers.certificates.issuing import Credentials

SETTLE_SECONDS = 5  # for every API server's own watch to bring it the new caBundle
OVERLAP_SECONDS = 600  # many times what a replica needs to recover from a dead watch

Bundles = Mapping[str, tuple[x509.Certificate, ...]]
"""The CAs in each hook's `caBundle`, by the hook's name."""


class Trust:
    def __init__(self) -> None:
        self.served: Credentials | None = None
        self._bundles: Bundles = {}
        self._ca: x509.Certificate | None = None
        self._since = 0.0

    def observe(self, bundles: Bundles, stored: Credentials, now: float) -> None:
        """Call this before the others, each time."""
        if (bundles, stored.ca.certificate) != (self._bundles, self._ca):
            self._bundles, self._ca, self._since = bundles, stored.ca.certificate, now

    def may_serve(self, stored: Credentials, now: float) -> bool:
        if not all(stored.ca.certificate in bundle for bundle in self._bundles.values()):
            return False
        if not self.served or self.served.ca.certificate == stored.ca.certificate:
            return True
        return now - self._since >= SETTLE_SECONDS

    def wanted(self, stored: Credentials, now: float) -> list[x509.Certificate] | None:
        """The bundle that every hook should get; None if they have it."""
        cas = [stored.ca.certificate, *([self.served.ca.certificate] if self.served else [])]
        if now - self._since < OVERLAP_SECONDS:  # another replica may still serve from one of these
            cas += [ca for bundle in self._bundles.values() for ca in bundle]
        wanted = dict.fromkeys(cas)
        return (
            None if all(set(bundle) == wanted.keys() for bundle in self._bundles.values()) else list(wanted)
        )
