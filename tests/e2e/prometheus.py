"""A real Prometheus that holds simulated usage, and a proxy to put in front of it."""

import http.client
import json
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import numpy as np

from tests.e2e import tools
from tests.e2e.processes import Process, free_port

DAY = 86400
_ANGLE_AT_95 = np.cos(0.05 * np.pi)


@dataclass
class Run:
    """One container of one pod. Its usage follows the time of day, up to these figures."""

    namespace: str
    pod: str
    container: str
    node: str
    memory: float
    """The peak, in bytes. 0 for a container that never lived to be scraped."""
    cpu: float
    """The 95th percentile of a day, in cores."""
    start: float = 2 * DAY
    end: float = 0
    """Both in seconds ago."""
    killed_at: float | None = None
    """The limit under which it was OOM-killed."""
    throttled: float | None = None
    """The share of its CPU periods."""
    scrapes: list = field(default_factory=lambda: [{}])
    """More labels for each job that scrapes it. `{"node": ""}` takes that label away."""
    kube_state_metrics: bool = True

    @classmethod
    def of(cls, owner, usage, **options):
        """From a simulated `ContainerUsage`."""
        fields = usage.pod, usage.container, usage.node, usage.memory, usage.cpu
        return cls(owner.namespace, *fields, killed_at=usage.memory_limit, **options)

    def series(self, now, interval):
        ago = np.arange(self.start, self.end - 1, -interval)
        times, wave = now - ago, np.cos(ago * 2 * np.pi / DAY)
        pod = {"namespace": self.namespace, "pod": self.pod}
        own = pod | {"container": self.container}
        for scrape in self.scrapes if self.memory else ():
            labels = own | {"node": self.node} | scrape
            rates = self.cpu * (3 + wave) / (3 + _ANGLE_AT_95)
            yield "container_memory_working_set_bytes", labels, times, np.round(self.memory * (9 + wave) / 10)
            yield "container_cpu_usage_seconds_total", labels, times, np.cumsum(rates * interval).round(3)
            if self.throttled is not None:
                periods = (self.start - ago) * 10
                yield "container_cpu_cfs_periods_total", labels, times, periods
                yield "container_cpu_cfs_throttled_periods_total", labels, times, periods * self.throttled
        if self.kube_state_metrics:
            ends = times[[0, -1]]  # these are read with `*_over_time`, so two samples serve
            owner = {"created_by_kind": "DaemonSet", "created_by_name": self.pod.rpartition("-")[0]}
            yield "kube_pod_info", pod | owner | {"node": self.node}, ends, np.ones(2)
            if self.killed_at:
                reason, limit = own | {"reason": "OOMKilled"}, own | {"resource": "memory"}
                yield "kube_pod_container_status_last_terminated_reason", reason, ends, np.ones(2)
                yield "kube_pod_container_resource_limits", limit, ends, np.full(2, self.killed_at)


@dataclass
class PastNode:
    """What kube-state-metrics said of a node an hour ago."""

    name: str
    allocatable: dict

    def series(self, now, _):
        for resource, value in self.allocatable.items():
            labels = {"node": self.name, "resource": resource}
            yield "kube_node_status_allocatable", labels, np.array([now - 3600]), np.array([value])


def load(folder, things, interval=120):
    """Write the series of runs and past nodes into `folder`, scraped every `interval` seconds until now."""
    now, path = int(time.time()), folder / "samples.txt"
    with path.open("w") as file:
        for thing in things:
            for metric, labels, times, values in thing.series(now, interval):
                name = sample_name(metric, labels)
                file.writelines(
                    f"{name} {value} {at}\n"
                    for value, at in zip(values.tolist(), times.tolist(), strict=True)
                )
        file.write("# EOF\n")
    import_samples(folder, path)


def sample_name(metric, labels):
    return metric + "{" + ",".join(f"{key}={json.dumps(text)}" for key, text in labels.items() if text) + "}"


def import_samples(folder, path):
    command = [
        "tsdb",
        "create-blocks-from",
        "openmetrics",
        "--max-block-duration=5000h",
        path,
        folder / "data",
    ]
    tools.run(tools.tool("promtool"), *command)
    path.unlink()


@contextmanager
def running(folder, *flags, config=None):
    """The URL of a Prometheus on what `folder` was loaded with. Without `config` it scrapes nothing."""
    port = free_port()
    (folder / "prometheus.yaml").write_text(json.dumps(config or {}))
    command = [
        tools.tool("prometheus"),
        f"--config.file={folder / 'prometheus.yaml'}",
        f"--storage.tsdb.path={folder / 'data'}",
        "--storage.tsdb.retention.time=10y",
        f"--web.listen-address=127.0.0.1:{port}",
        *flags,
    ]
    url, process = f"http://127.0.0.1:{port}", Process(command, folder / "prometheus.log")

    def is_ready():
        with suppress(OSError):
            return get(url + "/-/ready")[0] == 200

    try:
        process.wait_until(is_ready, "Prometheus is ready")
        yield url
    finally:
        process.kill()


@contextmanager
def serving(folder, things, *flags):
    load(folder, things)
    with running(folder, *flags) as url:
        yield url


def get(url):
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=300)
    try:
        connection.request("GET", f"{parts.path}?{parts.query}")
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


@contextmanager
def gateway(answer):
    """The URL of a server that answers each GET with `answer(path, headers)`: a status and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = answer(self.path, self.headers)
            with suppress(ConnectionError):  # after one failure, the client drops its other queries
                self.send_response(status)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
