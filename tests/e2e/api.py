"""A small synchronous JSON client. Each thread keeps one connection alive."""

import http.client
import json
import re
import select
import ssl
import threading
from dataclasses import dataclass
from urllib.parse import urlencode

MERGE = "application/merge-patch+json"
STRATEGIC = "application/strategic-merge-patch+json"
JSON_PATCH = "application/json-patch+json"

_ROOTS = {
    "/apis/apps/v1": "daemonsets deployments replicasets statefulsets",
    "/apis/batch/v1": "cronjobs jobs",
    "/apis/admissionregistration.k8s.io/v1": "mutatingwebhookconfigurations validatingwebhookconfigurations",
    "/apis/apiextensions.k8s.io/v1": "customresourcedefinitions",
    "/apis/coordination.k8s.io/v1": "leases",
    "/apis/node.k8s.io/v1": "runtimeclasses",
    "/apis/nodeshare.io/v1alpha1": "sizingpolicies",
    "/apis/policy/v1": "poddisruptionbudgets",
    "/apis/rbac.authorization.k8s.io/v1": "clusterrolebindings clusterroles rolebindings roles",
    "/apis/scheduling.k8s.io/v1": "priorityclasses",
    "/apis/topology.node.k8s.io/v1alpha2": "noderesourcetopologies",
}
_ROOT_OF = {plural: root for root, plurals in _ROOTS.items() for plural in plurals.split()}


def url(resource, name="", namespace=""):
    """`resource` is a plural, with a subresource if there is one: `pods`, `pods/status`."""
    plural, _, subresource = resource.partition("/")
    parts = [
        _ROOT_OF.get(plural, "/api/v1"),
        namespace and f"namespaces/{namespace}",
        plural,
        name,
        subresource,
    ]
    return "/".join(filter(None, parts))


def url_of(obj, namespace=""):
    """Where `obj` is created."""
    plural = re.sub("s$", "se", re.sub("y$", "ie", obj["kind"].lower())) + "s"
    return url(plural, namespace=namespace or obj["metadata"].get("namespace", ""))


@dataclass
class Response:
    status: int
    body: dict | str
    warnings: list[str]

    @property
    def ok(self):
        return self.status < 300

    def expect(self):
        """The body of a success."""
        if not self.ok:
            raise RefusedError(self)
        return self.body


class RefusedError(AssertionError):
    """An AssertionError, so that `eventually` tries again."""

    def __init__(self, response):
        body = response.body
        super().__init__(
            f"{response.status}: {body.get('message', body) if isinstance(body, dict) else body}"
        )
        self.status = response.status


class Api:
    """Keyword arguments that are not named become query parameters: `dryRun="All"`, `labelSelector="a=b"`."""

    def __init__(self, port, ca_file, token):
        self.port = port
        self.token = token
        self._tls = ssl.create_default_context(cafile=ca_file)
        self._local = threading.local()

    def request(self, method, path, body=None, content_type="application/json", **query):
        """Any answer, a refusal too, as a `Response`."""
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": content_type}
        connection = self._connection()
        try:
            data = None if body is None else json.dumps(body).encode()
            connection.request(method, f"{path}?{urlencode(query)}" if query else path, data, headers)
            answer = connection.getresponse()
            text = answer.read().decode()
        except BaseException:
            connection.close()
            raise
        warnings = [re.sub(r"\\(.)", r"\1", each[7:-1]) for each in answer.headers.get_all("Warning", [])]
        is_json = answer.headers.get_content_type() == "application/json"
        return Response(answer.status, json.loads(text) if is_json else text, warnings)

    def submit(self, obj, namespace="", **query):
        """Try to create `obj`: the `Response` has the status and the warnings."""
        return self.request("POST", url_of(obj, namespace), obj, **query)

    def create(self, obj, namespace="", **query):
        return self.submit(obj, namespace, **query).expect()

    def get(self, resource, name, namespace="", **query):
        return self.request("GET", url(resource, name, namespace), **query).expect()

    def list(self, resource, namespace="", **query):
        return self.get(resource, "", namespace, **query)["items"]

    def patch(self, resource, name, body, namespace="", content_type=MERGE, **query):
        return self.request("PATCH", url(resource, name, namespace), body, content_type, **query).expect()

    def delete(self, resource, name="", namespace="", **query):
        """At once, since no kubelet would end a pod. Without a name, the whole collection."""
        query = {"gracePeriodSeconds": 0, **query}
        return self.request("DELETE", url(resource, name, namespace), **query).expect()

    def _connection(self):
        if not hasattr(self._local, "connection"):
            self._local.connection = http.client.HTTPSConnection(
                "127.0.0.1", self.port, context=self._tls, timeout=90
            )
        connection = self._local.connection
        if connection.sock and select.select([connection.sock], [], [], 0)[0]:
            connection.close()  # readable while idle means closed; the next request reopens it
        return connection
