"""The manifests that `plan` and `tiers` read, and those that `tiers` writes."""

import json
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

from tests.fuzz.seeds import DAEMON_SET
from tests.reports.objects import node
from webhook.cli.tables.plan import lines
from webhook.cli.tables.tier_manifests import yaml_stream
from webhook.cluster.errors import ClusterError
from webhook.cluster.files import Files
from webhook.model.eligibility import eligible_nodes
from webhook.model.state import ClusterState
from webhook.reports.plan import plan
from webhook.reports.plan.workloads import all_workloads
from webhook.reports.tiers import tiers
from webhook.reports.tiers.manifests import Rewrite


def _files(*texts):
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, str(index)) for index in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text.encode())
        return Files(paths)


def _nodes(values):
    """Each is larger than the last, and one lacks the label."""
    nodes = [
        node(f"n{index}", str(2 << index), labels={"cores": value}) for index, value in enumerate(values)
    ]
    return _files(json.dumps([*nodes, node("bare")]))


_CLUSTER = _nodes(["2", "4", "8", "16"])


def policies(text):
    """A policy that passes the schema can be planned."""
    with suppress(ClusterError):
        list(lines(plan(_CLUSTER, _files(text, json.dumps(DAEMON_SET))), details=True, all_groups=True))


def tier_manifests(text):
    _split(_CLUSTER, text)


def tier_labels(text):
    """Each line is the label's value on one node."""
    _split(_nodes(text.split("\n")[:8]), json.dumps(DAEMON_SET))


def _split(cluster, text):
    """The output reads back, and each node runs as many pods as before."""
    try:
        manifests = _files(text)
        rewrite = Rewrite(manifests.texts, tiers(cluster, manifests, "cores"), manifests.namespace)
    except ClusterError:
        return
    assert _pods(cluster, _files(yaml_stream(rewrite.documents))) == _pods(cluster, manifests)


def _pods(cluster, manifests):
    state = cluster.fill(ClusterState())
    specs = [each.pod.spec for each in all_workloads(manifests, state)]
    return Counter(each.name for spec in specs for each in eligible_nodes(spec, state.nodes.values()))
