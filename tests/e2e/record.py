"""`make record`: saves what a real API server sends, for `nodeshare demo` and for the replay tests."""

import base64
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import yaml

from tests.builders import container, limit_range, pod, resources, sidecar, workload
from tests.e2e.controlplane import ControlPlane
from tests.e2e.processes import eventually
from tests.e2e.tools import ROOT
from webhook.admission.wire import allow
from webhook.controllers.certificates import Identity, use_throwaway

EXAMPLES = ROOT / "manifests/examples"
SHARE = {"request-cpu-fraction": "10%", "limit-memory": "64Mi + 5%"}


@contextmanager
def recording(plane):
    """Registers a webhook that allows everything, and yields the list of the reviews that it gets."""
    reviews, identity = [], Identity()

    class Recorder(BaseHTTPRequestHandler):
        def do_POST(self):
            reviews.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(allow(reviews[-1]["request"]["uid"]))

        def log_message(self, *_):
            pass

    authority = use_throwaway(identity, "default")
    with ThreadingHTTPServer(("127.0.0.1", 0), Recorder) as server:
        server.socket = identity.context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        rule = {"apiGroups": ["", "apps"], "apiVersions": ["v1"], "resources": ["pods", "daemonsets"]}
        hook = {
            "name": "recorder.nodeshare.io",
            "clientConfig": {
                "url": f"https://127.0.0.1:{server.server_port}",
                "caBundle": base64.b64encode(authority).decode(),
            },
            "rules": [rule | {"operations": ["CREATE", "UPDATE"]}],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        }
        kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration"}
        plane.create(kind | {"metadata": {"name": "recorder"}, "webhooks": [hook]})
        probe, namespace = pod({}, container("probe")), plane.namespace()
        eventually(lambda: plane.create(probe, namespace, dryRun="All") and reviews)
        try:
            yield reviews
        finally:
            server.shutdown()


def reviews_of(reviews, action, count=1, kind="Pod", operation="CREATE"):
    """The first `count` reviews of this kind that `action` causes."""

    def matching():
        requests = ((each, each["request"]) for each in reviews)
        found = [each for each, r in requests if (r["kind"]["kind"], r["operation"]) == (kind, operation)]
        return len(found) >= count and found[:count]

    reviews.clear()
    action()
    return eventually(matching)


def record_demo(plane, reviews):
    nodes = list(yaml.safe_load_all((EXAMPLES / "nodes.yaml").read_text()))
    for node in nodes:
        plane.create(node)
    recorded = []
    for name in ("node-agent", "log-agent"):
        manifest = yaml.safe_load((EXAMPLES / f"{name}.yaml").read_text())
        found = reviews_of(reviews, lambda manifest=manifest: plane.create(manifest, "default"), len(nodes))
        for node in nodes:
            pin = json.dumps({"key": "metadata.name", "operator": "In", "values": [node["metadata"]["name"]]})
            recorded += [each for each in found if pin in json.dumps(each)]
    return {"nodes": nodes, "reviews": recorded}


def record_cases(plane, reviews):
    def created(obj, namespace="default", **options):
        return reviews_of(reviews, lambda: plane.create(obj, namespace), **options)[0]

    limited = plane.namespace()
    plane.create(
        limit_range(max="memory=1Gi", defaultRequest="memory=32Mi") | {"metadata": {"name": "limits"}},
        limited,
    )
    inits = [container("setup"), sidecar("side", "cpu=0.1")]
    cases = {
        "empty-resources": created(pod(SHARE, container("a"), node="medium")),
        "only-limits": created(pod(SHARE, container("a", "", "cpu=1 memory=0.5Gi"), node="medium")),
        "sidecar": created(pod(SHARE, container("a", "cpu=300m"), node="medium", initContainers=inits)),
        "pod-level": created(
            pod(SHARE, container("a"), node="medium", resources=resources("", "memory=1Gi"))
        ),
        "limit-range": created(pod(SHARE, container("a"), node="medium"), limited),
        "deployment": created(workload(pod(SHARE, container("a", "cpu=1"), node=None), "Deployment", "web")),
    }
    name = plane.list("pods", limited)[0]["metadata"]["name"]
    relabel = {"metadata": {"labels": {"seen": "yes"}}}
    [cases["update"]] = reviews_of(
        reviews, lambda: plane.patch("pods", name, relabel, limited), operation="UPDATE"
    )
    typo = workload(pod({"max-memory": "1Gi"}, container("a"), node=None))
    cases["workload"] = created(typo, kind="DaemonSet")
    return cases


def save(path, data):
    (ROOT / path).write_text(json.dumps(data, separators=(",", ":")) + "\n")


def main():
    with ControlPlane(controllers=True) as plane, recording(plane) as reviews:
        save("webhook/app/demo.json", record_demo(plane, reviews))
        save("tests/admission/recorded.json", record_cases(plane, reviews))


if __name__ == "__main__":
    main()
