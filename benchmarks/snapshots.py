"""Snapshot files of a given size, laid out as `kubectl get -o json` and `-o yaml` lay them out."""

import json
import textwrap

import yaml

from benchmarks import fleet
from benchmarks.pods import pod_of, running
from benchmarks.workloads import agent_workload, service_workload
from tests.reports import objects

_NUMBER = 999_999
GPUS = {"tencent.com/vcuda-core": "400", "tencent.com/vcuda-memory": "256"}


def _json(obj):
    return textwrap.indent(json.dumps(obj, indent=4), " " * 8)


def _yaml(obj):
    return yaml.dump([json.loads(json.dumps(obj))], Dumper=yaml.CSafeDumper)  # a copy has no anchors


_LAYOUTS = {
    ".json": (
        _json,
        '{\n    "apiVersion": "v1",\n    "items": [\n',
        ",\n",
        '\n    ],\n    "kind": "List"\n}\n',
    ),
    ".yaml": (_yaml, "apiVersion: v1\nitems:\n", "", "kind: List\n"),
}


def topology(name):
    costs = {"node-0": 10, "node-1": 21}
    zones = [objects.zone(zone, costs, cpu=("96", "95", "40"), memory=("1Ti",) * 3) for zone in costs]
    return objects.numa(name, *zones)


def write(path, size):
    """Nodes, each with shared GPUs, a topology and ten pods, up to `size` bytes. Returns how many."""
    spell, start, separator, end = _LAYOUTS[path.suffix]
    workloads = [agent_workload(), *(service_workload(f"service-{number}") for number in range(9))]
    pods = [pod_of(workload, _NUMBER, _NUMBER) for workload in workloads]
    company = [topology(fleet.node_name(_NUMBER)), *(pod | {"status": running(pod)} for pod in pods)]
    pattern, texts, written = separator.join(map(spell, company)), [], 0
    while written < size:
        node = fleet.node(len(texts))
        for amounts in ("capacity", "allocatable"):
            node["status"][amounts] |= GPUS
        texts.append(spell(node) + separator + pattern.replace(str(_NUMBER), f"{len(texts):06}"))
        written += len(texts[-1])
    path.write_text(start + separator.join(texts) + end)
    return len(texts)
