"""What the ResourceQuotas leave as the planned pods replace the old ones."""

from msgspec.structs import replace

from webhook.model.live import LivePod
from webhook.model.objects import PodSpec
from webhook.model.pods import POD_LEVEL, Sizes
from webhook.model.quotas import Quota, QuotaRoom
from webhook.model.state import ClusterState
from webhook.reports.pods import PodTotals, totals_of
from webhook.resources import LIMITS, REQUESTS, ResourceProperties


class QuotaLedger:
    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._quotas: dict[str, list[Quota]] = {}

    def of(self, namespace: str) -> list[Quota]:
        if namespace not in self._quotas:
            self._quotas[namespace] = list(self._state.quotas_in(namespace))
        return self._quotas[namespace]

    def count_existing(self, pod: LivePod) -> None:
        """A quota from a manifest has no status, so its use is added up from the pods."""
        quotas = self.of(pod.metadata.namespace)
        for index, stored in enumerate(self._state.quotas_in(pod.metadata.namespace)):
            if not stored.used:
                quotas[index] = _charged(quotas[index], pod.spec, totals_of(pod), 1)

    def charge(self, namespace: str, spec: PodSpec, totals: PodTotals, times: int = 1) -> None:
        if quotas := self.of(namespace):
            quotas[:] = [_charged(quota, spec, totals, times) for quota in quotas]

    def room(self, namespace: str, spec: PodSpec, declared: Sizes) -> QuotaRoom:
        return QuotaRoom.of(self.of(namespace), spec, declared)

    def refusal(self, namespace: str, spec: PodSpec, sizes: Sizes, totals: PodTotals) -> str:
        """Why a quota would refuse one more such pod; empty if none would."""
        for quota in self.of(namespace):
            if not quota.counts(spec, totals.qos):
                continue
            for key in sorted(quota.demanded) if POD_LEVEL not in sizes else ():
                if any(key not in size for size in sizes.values()):
                    return f"ResourceQuota {quota.name} needs {key[0]}.{key[1]} on every container"
            left = quota.hard - quota.used
            for key, nanos in _properties(totals, 1).nanos.items():
                if key in left and nanos > max(left.amount(key), 0):
                    return f"ResourceQuota {quota.name} has too little left of {key[0]}.{key[1]}"
        return ""


def _charged(quota: Quota, spec: PodSpec, totals: PodTotals, times: int) -> Quota:
    if not quota.counts(spec, totals.qos):
        return quota
    more = _properties(totals, times)
    return replace(quota, used=quota.used + more, for_growth=quota.for_growth - more)


def _properties(totals: PodTotals, times: int) -> ResourceProperties:
    both = ((REQUESTS, totals.requests), (LIMITS, totals.limits))
    return ResourceProperties({(prop, name): n * times for prop, held in both for name, n in held.items()})
