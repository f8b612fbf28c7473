"""What nodeshare is compared with. Each runs on the server's core, with the replica's own certificate."""

import json
import sys
from contextlib import contextmanager
from pathlib import Path

from benchmarks import fleet, machine
from benchmarks.load import Connection
from tests.e2e import tools
from tests.e2e.processes import Process, free_port
from tests.e2e.stream import stored


def floor(cluster, answer):
    path, port = cluster.folder / "constant.json", free_port()
    path.write_bytes(answer)
    command = [sys.executable, "-m", "benchmarks.floor", port, *_key_pair(cluster), path]
    return _running(command, port, cluster.folder / "floor.log")


def opa(cluster):
    """It gets only the nodes' allocatable, from a file, and logs no request."""
    data, port = cluster.folder / "nodes.json", free_port()
    nodes = (fleet.node(number) for number in range(cluster.nodes))
    allocatable = {each["metadata"]["name"]: each["status"]["allocatable"] for each in nodes}
    data.write_text(json.dumps({"nodes": allocatable}))
    certificate, key = _key_pair(cluster)
    command = [tools.tool("opa"), "run", "--server", f"--addr=127.0.0.1:{port}", "--skip-version-check"]
    command += [f"--tls-cert-file={certificate}", f"--tls-private-key-file={key}", "--log-level=error"]
    command += ["--optimize-store-for-read-speed", Path(__file__).with_name("sizing.rego"), data]
    return _running(command, port, cluster.folder / "opa.log")


def _key_pair(cluster):
    secret = stored(cluster)
    paths = [cluster.folder / name for name in ("tls.crt", "tls.key")]
    for path in paths:
        path.write_bytes(secret[path.name])
    return paths


@contextmanager
def _running(command, port, log):
    def listens():
        try:
            with Connection(port):
                return True
        except OSError:
            return False

    with machine.on_cores(machine.SERVER_CORE):
        process = Process(command, log)
    process.port = port
    try:
        process.wait_until(listens, f"{log.stem} listens")
        yield process
    finally:
        process.kill()
