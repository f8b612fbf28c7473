"""Which CAs `caBundle` lists, and which pair a replica serves, so that no change of CA drops a call.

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
        self._changed = 0.0
        self._listed: float | None = None
        """Since when every hook has had the stored CA."""

    def observe(self, bundles: Bundles, stored: Credentials, now: float) -> None:
        """Call this before the others, each time."""
        ca = stored.ca.certificate
        if not all(ca in bundle for bundle in bundles.values()):
            self._listed = None
        elif self._listed is None or ca != self._ca:
            self._listed = now
        if (bundles, ca) != (self._bundles, self._ca):
            self._bundles, self._ca, self._changed = bundles, ca, now

    def may_serve(self, stored: Credentials, now: float) -> bool:
        if self._listed is None:
            return False
        if not self.served or self.served.ca.certificate == stored.ca.certificate:
            return True
        return now - self._listed >= SETTLE_SECONDS

    def wanted(self, stored: Credentials, now: float) -> list[x509.Certificate] | None:
        """The bundle that every hook should get; None if they have it."""
        cas = [stored.ca.certificate, *([self.served.ca.certificate] if self.served else [])]
        if now - self._changed < OVERLAP_SECONDS:  # another replica may still serve from one of these
            cas += [ca for bundle in self._bundles.values() for ca in bundle]
        wanted = dict.fromkeys(cas)
        return (
            None if all(set(bundle) == wanted.keys() for bundle in self._bundles.values()) else list(wanted)
        )
