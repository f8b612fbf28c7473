"""A real control plane on loopback. No kubelet runs: a pod stays Pending until a test writes its status."""

import base64
import http.client
import itertools
import json
import secrets
import shutil
import tempfile
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.e2e import tools
from tests.e2e.api import Api
from tests.e2e.processes import Process, free_port, total

CONTROLLERS = [
    "daemonset",
    "deployment",
    "replicaset",
    "statefulset",
    "job",
    "serviceaccount",
    "namespace",
    "garbagecollector",
    "resourcequota",
]
_COMPONENT_FLAGS = ["--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=1000"]


class ControlPlane(Api):
    """A context manager, and its administrator's client. Several can run at once."""

    def __init__(self, version=tools.NEWEST, controllers=False, scheduler=False, apiserver_flags=()):
        self.version = version
        self.processes = {}
        self._controllers, self._scheduler = controllers, scheduler
        self._apiserver_flags = apiserver_flags
        self._numbers = itertools.count(1)

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="nodeshare-e2e-"))
        self.ca_file = self.folder / "pki" / "apiserver.crt"
        self.port, self.etcd_port, self.token = free_port(), free_port(), secrets.token_hex(16)
        try:
            self._start_etcd()
            self._write_credentials()
            self.start_apiserver()
            self.kubeconfig = self.write_kubeconfig("admin", self.token)
            if self._controllers:
                self.start_controllers()
            if self._scheduler:
                self.start_scheduler()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in reversed(self.processes.values()):
            process.kill()
        shutil.rmtree(self.folder)

    def kubectl(self, *arguments, check=True, input=None):
        """The finished process, with `stdout`, `stderr` and `returncode`. Paths start at the repository."""
        flags = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder / 'cache'}"]
        return tools.run(
            tools.kubernetes("kubectl", self.version), *flags, *arguments, check=check, input=input
        )

    def apply(self, *objects, check=True):
        """`kubectl apply` of objects. Warnings are in the result's `stderr`."""
        text = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        return self.kubectl("apply", "-f", "-", input=text, check=check)

    def metric(self, name, /, **labels):
        """One of the API server's own."""
        return total(self.request("GET", "/metrics").expect(), name, **labels)

    def add_node(self, name, allocatable, capacity=None, labels=None, taints=()):
        """A Ready node with only the given taints, and by default 110 pod slots."""
        allocatable = {"pods": "110", **allocatable}
        labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", **(labels or {})}
        status = {
            "allocatable": allocatable,
            "capacity": {**allocatable, **(capacity or {})},
            "conditions": [{"type": "Ready", "status": "True"}],
        }
        metadata = {"name": name, "labels": labels}
        node = {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status}
        return self.create({**node, "spec": {"taints": list(taints)}})

    def namespace(self, labels=None):
        """The name of a new namespace that is ready for pods."""
        name = f"test-{next(self._numbers)}"
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
        account = self.submit(
            {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}}, name
        )
        if account.status != 409:  # the controller manager can be first
            account.expect()
        return name

    def token_of(self, account, namespace):
        request = {"spec": {"expirationSeconds": 86400}}
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        return self.request("POST", path, request).expect()["status"]["token"]

    def write_kubeconfig(self, name, token, port=None):
        """A kubeconfig's path. `port` is for a loopback proxy in front of the API server."""
        cluster = {
            "server": f"https://127.0.0.1:{port or self.port}",
            "certificate-authority-data": base64.b64encode(self.ca_file.read_bytes()).decode(),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "e2e", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "e2e", "context": {"cluster": "e2e", "user": name}}],
            "current-context": "e2e",
        }
        path = self.folder / f"{name}.kubeconfig"
        path.write_text(json.dumps(config))
        return path

    def start_controllers(self):
        flags = [f"--kubeconfig={self.kubeconfig}", f"--controllers={','.join(CONTROLLERS)}"]
        self._start("kube-controller-manager", *flags, *_COMPONENT_FLAGS)

    def start_scheduler(self):
        self._start("kube-scheduler", f"--kubeconfig={self.kubeconfig}", *_COMPONENT_FLAGS)

    def stop_apiserver(self):
        self.processes["kube-apiserver"].kill()

    def start_apiserver(self):
        key = self.folder / "accounts.key"
        process = self._start(
            "kube-apiserver",
            f"--etcd-servers=http://127.0.0.1:{self.etcd_port}",
            f"--cert-dir={self.ca_file.parent}",
            f"--secure-port={self.port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=127.0.10.0/24",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--service-account-issuer=https://localhost",
            f"--token-auth-file={self.folder / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            "--disable-admission-plugins=TaintNodesByCondition",  # nothing here lifts its not-ready taint
            *self._apiserver_flags,
        )
        process.wait_until(lambda: "Serving securely" in process.log(), "kube-apiserver listens")
        Api.__init__(self, self.port, self.ca_file, self.token)
        process.wait_until(self._is_ready, "kube-apiserver is ready")

    def restart_apiserver(self):
        self.stop_apiserver()
        self.start_apiserver()

    def _is_ready(self):
        try:
            return self.request("GET", "/readyz").ok and self.get("namespaces", "default")
        except (OSError, http.client.HTTPException):
            return False

    def _start(self, name, *flags):
        program = tools.tool(name) if name == "etcd" else tools.kubernetes(name, self.version)
        self.processes[name] = Process([program, *flags], self.folder / f"{name}.log")
        return self.processes[name]

    def _start_etcd(self):
        client, peer = f"http://127.0.0.1:{self.etcd_port}", f"http://127.0.0.1:{free_port()}"
        process = self._start(
            "etcd",
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={client}",
            f"--advertise-client-urls={client}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--unsafe-no-fsync",
        )
        process.wait_until(lambda: "ready to serve client requests" in process.log(), "etcd is ready")

    def _write_credentials(self):
        (self.folder / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        key = ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
        (self.folder / "accounts.key").write_bytes(key)
