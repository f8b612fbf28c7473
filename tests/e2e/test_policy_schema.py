"""The file reader and a real API server agree on which SizingPolicies are wrong."""

import pytest
import yaml

from tests.e2e import tools
from tests.e2e.controlplane import ControlPlane
from tests.e2e.processes import eventually
from tests.reports.objects import files, node
from tests.reports.policy_mistakes import ACCEPTED, BAD_SETTINGS, GOOD, REFUSED, with_override
from webhook.cluster.errors import ClusterError
from webhook.cluster.files import Files
from webhook.reports.plan import plan

CRD = tools.ROOT / "manifests" / "crd.yaml"
TEXTS = ACCEPTED | BAD_SETTINGS | {name: text for name, (text, _) in REFUSED.items()}
POD_STYLE = with_override("{nodeSelector: {pool: gpu}, settings: {request-memory: 500Mi}}")


def apply(plane, text, *flags):
    return plane.kubectl("apply", "-f", "-", *flags, input=text, check=False)


def test_plan_refuses_what_kubectl_apply_refuses(plane, tmp_path):
    plane.kubectl("apply", "-f", CRD)
    eventually(lambda: not apply(plane, GOOD, "--dry-run=server").returncode)
    cluster, path = files(tmp_path, node("a")), tmp_path / "policy.yaml"

    def planned(text):
        path.write_text(text)
        try:
            return plan(cluster, Files([path])).ok
        except ClusterError:
            return False

    ours = {name for name, text in TEXTS.items() if planned(text)}
    theirs = {name for name, text in TEXTS.items() if not apply(plane, text, "--dry-run=server").returncode}
    assert ours == theirs == set(ACCEPTED)


@pytest.mark.parametrize("version", [tools.NEWEST, tools.OLDEST])
def test_an_emptied_node_selector_is_not_stored_and_one_from_before_keeps_its_status(version):
    lenient = yaml.safe_load(CRD.read_text())
    spec = lenient["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    del spec["properties"]["overrides"]["items"]["properties"]["nodeSelector"]["anyOf"]  # as in 0.1.0
    another = POD_STYLE.replace("sizes", "another")

    with ControlPlane(version) as plane:
        plane.apply(lenient)
        eventually(lambda: not apply(plane, POD_STYLE, "--validate=false").returncode)
        plane.kubectl("apply", "-f", CRD)
        eventually(lambda: apply(plane, another, "--validate=false", "--dry-run=server").returncode)

        for flags in ((), ("--server-side",)):
            assert apply(plane, another, "--validate=false", *flags).returncode
        assert "nodeSelector.matchLabels: Required" in apply(plane, another, "--validate=false").stderr
        [stored] = plane.list("sizingpolicies", "default")
        assert stored["spec"]["overrides"][0]["nodeSelector"] == {}
        plane.patch("sizingpolicies/status", "sizes", {"status": {"observedGeneration": 1}}, "default")
        corrected = POD_STYLE.replace("{pool: gpu}", "{matchLabels: {pool: gpu}}")
        assert not apply(plane, corrected).returncode
