"""Runs the queries of `recommend` on what a real kubelet's /metrics/cadvisor said."""

import time

from prometheus_client.parser import text_string_to_metric_families

from tests.e2e.prometheus import import_samples, running, sample_name
from webhook.cluster.files import Files
from webhook.cluster.prometheus import open_prometheus, read_usage


def usage_from_scrapes(folder, scrapes, owner):
    """A `ContainerUsage` for each of the owner's containers, from two or more scrapes some seconds apart."""
    samples = {
        (sample_name(each.name, each.labels), float(each.timestamp)): each.value
        for scrape in scrapes
        for family in text_string_to_metric_families(scrape)
        for each in family.samples
        if each.timestamp and each.name.startswith(("container_cpu_", "container_memory_"))
    }
    # Subqueries look at multiples of five minutes, so the scrapes are moved to end just before one.
    shift = time.time() // 300 * 300 - 1 - max(at for _, at in samples)
    lines = [f"{name} {value} {at + shift:.3f}\n" for (name, at), value in sorted(samples.items())]
    (folder / "samples.txt").write_text("".join(lines) + "# EOF\n")
    import_samples(folder, folder / "samples.txt")
    with running(folder) as url, open_prometheus(url, Files([])) as server:
        return read_usage(server, [owner], 3600)[owner]
