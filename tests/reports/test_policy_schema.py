"""A SizingPolicy in a file is checked as `kubectl apply` checks it."""

import re

import pytest

from tests.reports.objects import files, node, workload
from tests.reports.policy_mistakes import ACCEPTED, BAD_SETTINGS, REFUSED, with_override
from webhook.cluster.files import FileError, Files
from webhook.reports.nodes import nodes
from webhook.reports.plan import plan


def saved(folder, text):
    (folder / "policy.yaml").write_text(text)
    return Files([folder / "policy.yaml"])


@pytest.mark.parametrize("name", ACCEPTED)
def test_a_good_policy_is_planned(tmp_path, name):
    report = plan(files(tmp_path, node("a"), workload()), saved(tmp_path, ACCEPTED[name]))

    assert (report.ok, report.workloads[0].nodes[0].status) == (True, "sized on a by policy sizes")


@pytest.mark.parametrize("name", REFUSED)
def test_a_mistake_is_named_in_manifests_and_in_snapshots(tmp_path, name):
    text, message = REFUSED[name]
    policy, cluster = saved(tmp_path, text), files(tmp_path, node("a"), workload())

    for sources in ((cluster, policy), (policy, cluster)):
        with pytest.raises(FileError, match=re.escape(message)):
            plan(*sources)


@pytest.mark.parametrize("name", BAD_SETTINGS)
def test_a_selector_that_means_nothing_fails_the_plan(tmp_path, name):
    report = plan(files(tmp_path, node("a"), workload()), saved(tmp_path, BAD_SETTINGS[name]))

    assert (report.ok, report.notes[0].reason) == (False, "bad-setting")


def test_a_stored_policy_with_an_emptied_node_selector_opens_and_sizes_no_node(tmp_path):
    files(tmp_path, node("a"), workload())
    saved(tmp_path, with_override("{nodeSelector: {}, settings: {request-memory: 500Mi}}"))

    [agent] = plan(Files([tmp_path]), targets=["ds"]).workloads

    assert agent.nodes[0].containers[0].resources.requests == {"cpu": "100m", "memory": "100Mi"}
    assert re.search(r"overrides\[0\].nodeSelector is empty.*matchLabels", agent.notes[0].message)
    assert not agent.ok
    assert nodes(Files([tmp_path]))
