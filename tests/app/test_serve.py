"""`nodeshare serve --snapshot` and `nodeshare demo` as processes."""

import gzip
import json
import re
import signal
import socket
import ssl
import subprocess
import sys
from http.client import HTTPConnection, HTTPSConnection

import pytest

from tests.builders import Admitted, container, pod, resources, review
from tests.recipes import EXAMPLES, ROOT

NODESHARE = [sys.executable, "-m", "webhook"]
SERVE = [*NODESHARE, "serve", "--port=0", "--metrics-port=0", f"--snapshot={EXAMPLES / 'nodes.yaml'}"]
DECLARED = pod({"request-cpu": "10%"}, container("a", "cpu=1"), node="small")


class Server:
    def __init__(self, process):
        self.process = process
        listening = self.logged("listening")
        self.metrics_port = listening["metrics_port"]
        unverified = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # its CA is a throwaway
        unverified.check_hostname, unverified.verify_mode = False, ssl.CERT_NONE
        self.connection = HTTPSConnection("127.0.0.1", listening["port"], context=unverified)

    def logged(self, message):
        return next(line for line in map(json.loads, self.process.stderr) if line["message"] == message)

    def get(self, path):
        connection = HTTPConnection("127.0.0.1", self.metrics_port)
        connection.request("GET", path)
        with connection.getresponse() as reply:
            return reply.status, reply.read().decode()

    def admit(self, declared):
        self.connection.request("POST", "/mutate", json.dumps(review(declared)))
        return Admitted.of(declared, json.load(self.connection.getresponse()))


@pytest.fixture
def server():
    with subprocess.Popen([*SERVE, "--drain-seconds=3"], stderr=subprocess.PIPE, text=True) as process:
        try:
            yield Server(process)
        finally:
            process.kill()


def test_a_review_is_answered_logged_and_counted(server):
    assert server.get("/healthz") == server.get("/readyz") == (200, "ok\n")
    assert server.admit(DECLARED).requests("cpu") == ["193m"]
    assert server.logged("sized on small").items() >= {"namespace": "apps", "pod": "agent-"}.items()
    assert 'nodeshare_reviews_total{outcome="sized",reason="none"} 1.0' in server.get("/metrics")[1]


def test_a_compressed_body_is_not_unpacked(server):
    body = gzip.compress(json.dumps(review(DECLARED)).encode())
    server.connection.request("POST", "/mutate", body, {"Content-Encoding": "gzip"})
    assert server.connection.getresponse().status == 400


def test_after_sigterm_it_is_unready_goes_on_answering_and_then_stops(server):
    server.admit(DECLARED)
    server.process.send_signal(signal.SIGTERM)
    server.logged("draining")
    assert server.get("/readyz") == (503, "not ready: shutting down\n")
    assert server.admit(DECLARED).requests("cpu") == ["193m"]
    assert server.process.wait(30) == 0


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--snapshot=absent.yaml"], "absent.yaml"),
        (["--tls-cert=absent.crt", "--tls-key=absent.key"], "cannot read absent.crt"),
        (["--tls-cert=absent.crt"], "give both or neither"),
        (["--port={taken}"], "cannot listen on 127.0.0.1"),
    ],
)
def test_a_bad_start_names_its_cause(flags, cause):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = [flag.format(taken=taken.getsockname()[1]) for flag in flags]
        done = subprocess.run([*SERVE, *flags], capture_output=True, text=True, timeout=60)
    assert done.returncode == 2 and cause in done.stderr.splitlines()[-1] and "Traceback" not in done.stderr


def test_the_demo_gives_each_node_its_size():
    pods = json.loads(subprocess.check_output([*NODESHARE, "demo", "-o", "json"]))
    assert [each["containers"][0]["after"] for each in pods if each["workload"] == "log-agent"] == [
        resources("cpu=59m memory=107Mi", "memory=214Mi"),
        resources("cpu=129m memory=163Mi", "memory=326Mi"),
        resources("cpu=1007m memory=865Mi", "memory=1730Mi"),
    ]


def test_the_readme_shows_what_the_demo_prints():
    shown = re.search(r"```text\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    assert shown in subprocess.check_output([*NODESHARE, "demo"], text=True)
