"""Stands for the kubelets: each resize is confirmed in the pod's status a moment later."""

import http.client
import socket
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import msgspec

from benchmarks.pods import running
from tests.e2e.api import url

ANSWER_SECONDS = 1
_WRITERS = 16


class Kubelets:
    def __init__(self, cluster, namespace):
        self.most_unconfirmed = 0
        self._cluster, self._namespace = cluster, namespace
        self._unconfirmed, self._confirmed, self._answers = set(), set(), []
        self._pool = ThreadPoolExecutor(1 + _WRITERS)
        self._stopping = threading.Event()

    def __enter__(self):
        cluster = self._cluster
        version = cluster.get("pods", "", self._namespace, limit=1)["metadata"]["resourceVersion"]
        context = ssl.create_default_context(cafile=cluster.ca_file)
        self._connection = http.client.HTTPSConnection("127.0.0.1", cluster.port, context=context)
        path = f"{url('pods', namespace=self._namespace)}?watch=true&resourceVersion={version}"
        self._connection.request("GET", path, headers={"Authorization": f"Bearer {cluster.token}"})
        self._watching = self._pool.submit(self._watch, self._connection.getresponse())
        return self

    def __exit__(self, *_):
        self._stopping.set()
        with suppress(OSError):
            self._connection.sock.shutdown(socket.SHUT_RDWR)
        self._pool.shutdown(cancel_futures=True)
        self._connection.close()

    def confirmed(self):
        """How many pods the API server shows as resized and confirmed. A failure in a thread shows here."""
        while self._answers and self._answers[0].done():
            self._answers.pop(0).result()
        if self._watching.done():
            raise ConnectionError("the kubelets' watch ended") from self._watching.exception()
        return len(self._confirmed)

    def _watch(self, events):
        for line in events:
            pod = msgspec.json.decode(line)["object"]
            name = pod["metadata"]["name"]
            if pod["status"].get("observedGeneration", 1) < pod["metadata"].get("generation", 1):
                if name not in self._unconfirmed:
                    self._unconfirmed.add(name)
                    self.most_unconfirmed = max(self.most_unconfirmed, len(self._unconfirmed))
                    self._answers.append(
                        self._pool.submit(self._answer, pod, time.monotonic() + ANSWER_SECONDS)
                    )
            elif name in self._unconfirmed:
                self._unconfirmed.remove(name)
                self._confirmed.add(name)

    def _answer(self, pod, due):
        if not self._stopping.wait(due - time.monotonic()):
            status = {key: running(pod)[key] for key in ("containerStatuses", "observedGeneration")}
            self._cluster.patch("pods/status", pod["metadata"]["name"], {"status": status}, self._namespace)
