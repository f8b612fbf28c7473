"""`audit` on snapshots, and the page that describes it."""

import json
import re
from pathlib import Path

import pytest

from tests.builders import ENABLED, container, namespace, node, pod, policy, resources
from tests.reports.objects import nodeshare
from tests.resizer.pods import Cluster, running, stored
from webhook.resize.holds import Hold

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/resizer.md").read_text(encoding="utf-8")
APP = container("app", "cpu=100m")
BASE = (node(), namespace(ENABLED))
TENTH = {"request-cpu": "10%"}


@pytest.fixture
def audit(tmp_path):
    def run(*objects, output="json", base=BASE):
        path = tmp_path / "snapshot.json"
        path.write_text(json.dumps({"kind": "List", "items": [*base, *objects]}))
        return nodeshare("audit", "--snapshot", path, "-o", output)

    return run


def reasons(done):
    findings = json.loads(done.stdout)
    assert done.returncode == bool(findings)
    return {each["name"]: each["reason"] for each in findings}


def test_only_pods_that_differ_are_listed(audit):
    done = audit(
        Cluster().admitted(pod(TENTH, APP), name="sized"),
        stored(pod({}, APP), "without-settings"),
        stored(pod(TENTH, APP, labels={"nodeshare.io/enabled": "false"}), "opted-out"),
        stored(pod(TENTH, APP), "finished") | {"status": {"phase": "Succeeded"}},
        stored(pod(TENTH, APP), "missed"),
        stored(pod(TENTH, APP, node="gone"), "lost"),
        stored(pod({"request-cpu": "0,1"}, APP), "mistyped"),
    )
    assert reasons(done) == {"missed": "resize-due", "lost": "no-node", "mistyped": "bad-setting"}


def test_actual_is_what_the_kubelet_reports(audit):
    subject = Cluster().admitted(pod(TENTH, APP))
    subject["status"] = running(running(stored(pod(TENTH, APP))), pending="Deferred")["status"]
    [finding] = json.loads(audit(subject).stdout)
    assert finding["reason"] == "deferred"
    assert finding["containers"] == [
        {"name": "app", "actual": resources("cpu=100m"), "wanted": resources("cpu=400m")}
    ]


def test_pods_that_wait_for_a_halted_owner_name_the_pod_that_halted_it(audit):
    unwell = running(Cluster(policy(TENTH)).admitted(pod({}, APP), name="unwell", owner="agents"))
    annotations = unwell["metadata"]["annotations"]
    probation = {"probation": {"since": 1, "restarts": 0, "ready": True, "failed": True}}
    annotations["nodeshare.io/declared"] = json.dumps(
        json.loads(annotations["nodeshare.io/declared"]) | probation
    )
    others = [
        running(stored(pod({}, APP), name, owner)) for name, owner in (("next", "agents"), ("free", "others"))
    ]
    done = audit(policy(TENTH), *others, unwell)
    assert reasons(done) == {"next": "halted", "free": "resize-due"}
    assert "(unwell)" in done.stdout


@pytest.mark.parametrize(("neighbour", "wanted"), [("cpu=3", ["1"]), ("cpu=3900m", [])])
def test_fit_counts_the_nodes_other_pods(audit, neighbour, wanted):
    done = audit(
        stored(pod({"request-cpu": "50%", "fit": "true"}, APP)),
        stored(pod({}, container("app", neighbour)), "neighbour"),
    )
    assert [each["containers"][0]["wanted"]["requests"]["cpu"] for each in json.loads(done.stdout)] == wanted


def test_a_snapshot_that_lacks_a_kind_is_pointed_out(audit):
    assert "no Pods" in audit().stderr
    assert "no Namespaces" in audit(stored(pod(TENTH, APP)), base=[node()]).stderr


def test_a_bad_quantity_is_an_error_that_names_it(audit):
    done = audit(stored(pod(TENTH, container("app", "cpu=lots"))))
    assert (done.returncode, done.stdout) == (2, "")
    assert "lots" in done.stderr


def test_the_clusters_text_reaches_the_terminal_as_text(audit):
    done = audit(stored(pod({"request-cpu": "\x1b[2J"}, APP), "p\x1b[2J"), output="table")
    assert "bad-setting" in done.stdout
    assert "\x1b" not in done.stdout


def test_the_pages_example_is_real(monkeypatch):
    monkeypatch.chdir(ROOT)
    [(command, shown)] = re.findall(r"```console\n\$ nodeshare (.*?)\n(.*?)```", PAGE, re.S)
    done = nodeshare(*command.split(), env={"COLUMNS": "80"})
    assert (done.returncode, done.stdout, done.stderr) == (1, shown, "")


def test_the_page_lists_every_reason():
    table = PAGE.partition("| Reason |")[2].partition("\n\n")[0]
    listed = [
        name for cell in re.findall(r"^\| (.*?) \|", table, re.M) for name in re.findall("`(.*?)`", cell)
    ]
    assert sorted(listed) == sorted(Hold)
