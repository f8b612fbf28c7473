"""Each container's usage over a history. Prometheus aggregates, so one number a container travels.

Every query takes `max by`, because two jobs may scrape one kubelet, and a restart starts new series.
"""

from collections.abc import Callable, Sequence

import msgspec

from webhook.cluster.prometheus.promql import PodOwner, string
from webhook.cluster.prometheus.server import Prometheus, PrometheusError, QueryLimitError, Sample

MEMORY_SERIES = "container_memory_working_set_bytes"
CPU_SERIES = "container_cpu_usage_seconds_total"

_CONTAINERS = 'container!="",container!="POD"'  # the other rows are the pod's cgroup and its sandbox
_CLUSTER_LABELS = ("cluster", "cluster_name", "cluster_id", "k8s_cluster", "k8s_cluster_name")
_NODE_LABELS = ("node", "kubernetes_io_hostname")  # the second is what Prometheus' own chart copies
_THROTTLED = 0.05  # of CPU periods; from here on, the limit can be what set the 95th percentile
_LOOKS = 192  # at a pod in one history, to learn how long it ran: hourly in 8 days
_LAST_CHARACTERS = "0123456789abcdefghijklmnopqrstuvwxyz"
_DEEPEST = 2  # characters that a query is split by; a part then holds about a thousandth of the pods

_Key = tuple[str, str]
"""A pod and a container."""
_Selector = Callable[[str, str], str]
"""Selects the owner's series of a metric, with more matchers."""
_Expression = Callable[[_Selector], str]


class ContainerUsage(msgspec.Struct, gc=False):
    """One container of one pod, which may be gone."""

    pod: str
    container: str
    node: str
    """Empty where Prometheus does not know it."""
    memory: float
    """The peak working set, in bytes."""
    cpu: float | None
    """The 95th percentile of five-minute rates, in cores."""
    seconds: float
    """About how long it was seen."""
    oom_killed: bool = False
    memory_limit: float | None = None
    """Read only for a container that was OOM-killed."""
    throttled: bool = False


def read_usage(
    server: Prometheus,
    owners: Sequence[PodOwner],
    history: int,
    progress: Callable[[str, int], None] | None = None,
) -> dict[PodOwner, list[ContainerUsage]]:
    """Over the last `history` seconds. It is an error if no owner has any series."""
    usage: dict[PodOwner, list[ContainerUsage]] = {}
    clusters: dict[str, set[str]] = {label: set() for label in _CLUSTER_LABELS}

    def show() -> None:
        if progress:
            progress(f"the usage of {len(owners):,} workloads", len(usage))

    async def read(owner: PodOwner) -> None:
        usage[owner] = await _Reader(server, owner, history).containers(clusters)
        show()

    show()
    server.each(map(read, owners))
    if owners and not any(usage.values()):
        advice = "check --match" if server.matchers else "--prometheus must scrape this cluster's kubelets"
        raise PrometheusError(
            f"{server.address} has no {MEMORY_SERIES} for these pods, with the labels namespace, pod and "
            f"container: {advice}"
        )
    return usage


def read_history(server: Prometheus, owners: Sequence[PodOwner], history: int) -> dict[PodOwner, float]:
    """For about how many of the last `history` seconds each owner had any pod."""
    spans = server.each(_Reader(server, owner, history).span() for owner in owners)
    return dict(zip(owners, spans, strict=True))


class _Reader:
    def __init__(self, server: Prometheus, owner: PodOwner, history: int) -> None:
        self._server = server
        self._owner = owner
        self._range = f"{history}s"
        self._step = max(history // _LOOKS, 60)

    async def containers(self, clusters: dict[str, set[str]]) -> list[ContainerUsage]:
        """`clusters` gathers the values of the labels that tell clusters apart."""
        by = ",".join(("pod", "container", *_NODE_LABELS, *_CLUSTER_LABELS))
        peaks = await self._query(
            lambda of: f"max by({by})(max_over_time({of(MEMORY_SERIES, _CONTAINERS)}[{self._range}]))"
        )
        if not peaks:
            return []
        _require_one_cluster(peaks, clusters)
        killed = await self._peaks("kube_pod_container_status_last_terminated_reason", 'reason="OOMKilled"')
        # A container that is killed as it starts is never scraped.
        memory = {key: 0.0 for key in killed if killed[key]} | _highest(peaks)
        nodes = await self._nodes({pod for pod, _ in memory}, peaks)
        cpu = await self._values(
            lambda of: (
                f"quantile_over_time(0.95,max by(pod,container)(rate({of(CPU_SERIES, _CONTAINERS)}[5m]))"
                f"[{self._range}:5m])"
            )
        )
        looks = await self._values(
            lambda of: (
                f"count_over_time(max by(pod,container)({of(MEMORY_SERIES, _CONTAINERS)})"
                f"[{self._range}:{self._step}s])"
            )
        )
        throttled = await self._throttled()
        limits = (
            await self._peaks("kube_pod_container_resource_limits", 'resource="memory"') if killed else {}
        )
        return [
            ContainerUsage(
                *key,
                nodes[key[0]],
                peak,
                cpu.get(key),
                looks.get(key, 0.5) * self._step,
                bool(killed.get(key)),
                limits.get(key) if killed.get(key) else None,
                throttled.get(key, 0) > _THROTTLED,
            )
            for key, peak in memory.items()
            if key[0] in nodes
        ]

    async def span(self) -> float:
        looks = await self._query(
            lambda of: (
                f"count_over_time(count({of(MEMORY_SERIES, _CONTAINERS)})[{self._range}:{self._step}s])"
            )
        )
        return max((each.value for each in looks), default=0) * self._step

    async def _nodes(self, pods: set[str], peaks: list[Sample]) -> dict[str, str]:
        """Each pod's node. A pod that kube-state-metrics gives to another owner is left out."""
        nodes = dict.fromkeys(pods, "")
        for each in peaks:
            pod = each.labels.get("pod", "")
            nodes[pod] = nodes[pod] or next(filter(None, map(each.labels.get, _NODE_LABELS)), "")
        if self._owner.is_cut or not all(nodes.values()) or not all("node" in each.labels for each in peaks):
            by = "pod,node,created_by_kind,created_by_name"
            for info in await self._query(
                lambda of: f"max by({by})(last_over_time({of('kube_pod_info', '')}[{self._range}]))"
            ):
                pod = info.labels.get("pod", "")
                kind, name = info.labels.get("created_by_kind"), info.labels.get("created_by_name")
                if kind == self._owner.kind and name != self._owner.name:
                    nodes.pop(pod, None)
                elif pod in nodes:
                    nodes[pod] = info.labels.get("node") or nodes[pod]
        return nodes

    async def _throttled(self) -> dict[_Key, float]:
        """The share of CPU periods. Only a container with a CPU limit has any."""

        def periods(of: _Selector, metric: str) -> str:
            return f"sum by(pod,container)(increase({of(metric, _CONTAINERS)}[{self._range}]))"

        return await self._values(
            lambda of: (
                f"{periods(of, 'container_cpu_cfs_throttled_periods_total')}"
                f"/{periods(of, 'container_cpu_cfs_periods_total')}"
            )
        )

    async def _peaks(self, metric: str, matcher: str) -> dict[_Key, float]:
        return await self._values(
            lambda of: f"max by(pod,container)(max_over_time({of(metric, matcher)}[{self._range}]))"
        )

    async def _values(self, expression: _Expression) -> dict[_Key, float]:
        return _highest(await self._query(expression))

    async def _query(self, expression: _Expression, ending: Sequence[str] = ()) -> list[Sample]:
        """A query past a limit is split by the last characters of the pods' names, which keeps it exact."""
        part = f"pod=~{string('.*' + ''.join(f'[{each}]' for each in ending))}" if ending else ""
        try:
            return await self._server.query(
                expression(
                    lambda metric, more: self._server.series(metric, self._owner.matchers(), more, part)
                )
            )
        except QueryLimitError:
            if not (halves := _halves(ending)):
                raise
        return [sample for half in halves for sample in await self._query(expression, half)]


def _halves(ending: Sequence[str]) -> list[list[str]]:
    """`ending` has the choices for each of a name's last characters. Only the first has more than one."""
    if not ending or len(ending[0]) == 1:
        if len(ending) == _DEEPEST:
            return []
        ending = [_LAST_CHARACTERS, *ending]
    choices, *rest = ending
    middle = len(choices) // 2
    return [[choices[:middle], *rest], [choices[middle:], *rest]]


def _highest(samples: list[Sample]) -> dict[_Key, float]:
    values: dict[_Key, float] = {}
    for each in samples:
        key = each.labels.get("pod", ""), each.labels.get("container", "")
        values[key] = max(values.get(key, 0), each.value)
    return values


def _require_one_cluster(samples: list[Sample], clusters: dict[str, set[str]]) -> None:
    for label, values in clusters.items():
        values.update(filter(None, (each.labels.get(label) for each in samples)))
        if len(values) > 1:
            names = sorted(values)
            raise PrometheusError(
                f"this Prometheus holds several clusters ({', '.join(names[:10])}): "
                f"choose yours, as in --match '{label}={string(names[0])}'"
            )
