"""`plan --prometheus` on a real Prometheus."""

import json

from tests.e2e.prometheus import Run, serving
from tests.reports.objects import container, node, nodeshare, save, workload

MI = 2**20


def test_limits_are_held_against_past_peaks_and_oom_kills(tmp_path):
    containers = [container("app", {"cpu": "10m", "memory": "10Mi"}, {"cpu": "1", "memory": "1Gi"})]
    settings = {"limit-memory": "10%", "limit-cpu": "25%"}
    agents = [workload(name, settings, containers=containers) for name in ("peaky", "killed", "calm")]
    snapshot = save(tmp_path / "a.json", node("small", "2", "4000Mi"), node("large", "8", "32000Mi"), *agents)
    runs = [
        Run("default", "peaky-x7kq2", "app", "small", 500 * MI, 0.1),
        Run("default", "peaky-b2m9d", "app", "large", 900 * MI, 3),
        Run("default", "killed-x7kq2", "app", "small", 50 * MI, 0.1, killed_at=400 * MI),
        Run("default", "calm-x7kq2", "app", "small", 390 * MI, 0.4),
    ]

    with serving(tmp_path, runs) as url:
        done = nodeshare("plan", "ds", "--snapshot", snapshot, "--prometheus", url, "--strict", "-o", "json")

    assert done.returncode == 1, done.stderr
    peaky, killed, calm = (
        [note["message"] for note in each["notes"]] for each in json.loads(done.stdout)["workloads"]
    )
    assert "cpu limit of app is below its usage on 1 node: on large it would be 2," in peaky[0]
    assert "on small it would be 400Mi, and it uses 500Mi" in peaky[1]
    assert ("memory limit of app is below its usage" in killed[0], calm) == (True, [])
