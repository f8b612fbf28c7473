"""Two load generators, both to loopback only: wrk as fast as the server goes, and one that keeps a pace."""

import itertools
import multiprocessing
import re
import select
import socket
import ssl
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks import machine
from benchmarks.table import require
from tests.e2e import tools

CONNECTIONS = 16
TIMEOUT_SECONDS = 30
_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


def request_head(length, path="/mutate"):
    headers = f"Host: 127.0.0.1\r\nContent-Type: application/json\r\nContent-Length: {length}"
    return f"POST {path} HTTP/1.1\r\n{headers}\r\n\r\n".encode()


class Connection:
    """Just enough HTTP to add next to nothing to a measured latency."""

    def __init__(self, port):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE  # as wrk does
        plain = socket.create_connection(("127.0.0.1", port), TIMEOUT_SECONDS)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = context.wrap_socket(plain)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def fileno(self):
        return self.socket.fileno()

    def send(self, body, path="/mutate"):
        self.socket.sendall(request_head(len(body), path) + body)

    def receive(self):
        """The status and the body."""
        data = b""
        while chunk := self.socket.recv(2**16):
            data += chunk
            head, ended, body = data.partition(b"\r\n\r\n")
            if ended and len(body) >= int(_LENGTH.search(head)[1]):
                return int(head[9:12]), body
        raise ConnectionError("the server closed the connection without an answer")

    def ask(self, body, path="/mutate"):
        self.send(body, path)
        return self.answer()

    def answer(self):
        status, body = self.receive()
        require(status == 200, f"status {status}: {body[:300]}")
        return body


class Run(NamedTuple):
    answers: list
    seconds: float
    server_seconds: float
    """Of CPU time, as is the next."""
    generator_seconds: float


def saturate(server, path, series, numbers, seconds, background):
    """wrk sends the reviews of `numbers` in order, within `background()`. It must not run out of them."""
    with tempfile.TemporaryDirectory(prefix="nodeshare-bench-") as folder:
        pieces, fillers, answers = (Path(folder, name) for name in ("pieces", "fillers", "answers"))
        pieces.write_text("\n".join(series.pieces))
        fillers.write_text("\n".join(" ".join(series.fillers(number)) for number in numbers))
        flags = ["-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", f"--timeout={TIMEOUT_SECONDS}s"]
        script = ["-s", Path(__file__).with_name("replay.lua"), f"https://127.0.0.1:{server.port}{path}"]
        before, children_before = machine.cpu_seconds(server.pid), machine.children_cpu_seconds()
        with background(), machine.on_cores(machine.LOAD_CORE):
            said = tools.run(tools.tool("wrk"), *flags, *script, "--", pieces, fillers, answers, timeout=600)
        used = machine.cpu_seconds(server.pid) - before
        generator = machine.children_cpu_seconds() - children_before
        records = answers.read_bytes().split(b"\0")[:-1]
    count, microseconds, failed = map(int, said.stdout.splitlines()[-1].split())
    require(count and count == len(records) and not failed, f"wrk lost answers:\n{said.stdout}")
    for record in records:
        require(record.startswith(b"200 "), f"not a 200: {record[:300]}")
    return Run([record[4:] for record in records], microseconds / 1e6, used, generator)


@contextmanager
def paced(port, series, rate, seconds, *, checked=True):
    """Sends `rate` reviews a second from a process of its own, until the `with` ends or for `seconds`.

    Yields a list that then holds the latencies in ms, sorted. Each counts from when its review was due, so a
    stall counts against every review that it holds up.
    """
    latencies, context = [], multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    with ProcessPoolExecutor(1, context) as pool:
        with machine.on_cores(machine.LOAD_CORE):
            result = pool.submit(_keep_pace, port, series, rate, int(rate * seconds), checked, theirs)
        try:
            if not ours.poll(60):
                result.result(0)
            yield latencies
        finally:
            ours.send("stop")
        latencies += sorted(result.result())


def percentile(ordered, share):
    return ordered[min(int(len(ordered) * share), len(ordered) - 1)]


def _keep_pace(port, series, rate, count, checked, parent):
    idle, busy, latencies, answers = [Connection(port) for _ in range(CONNECTIONS)], {}, [], []
    for number, connection in zip(range(min(series.nodes, 600) + CONNECTIONS), itertools.cycle(idle)):
        connection.ask(series.body(number))
    parent.send("ready")
    started, sent, body = time.perf_counter(), 0, series.body(0)
    while sent < count or busy:
        due, can_send = started + sent / rate, idle and sent < count
        wait = max(due - time.perf_counter(), 0) if can_send else TIMEOUT_SECONDS
        readable = select.select([*busy, parent], [], [], wait)[0]
        require(readable or can_send, f"no answer in {TIMEOUT_SECONDS} s")
        for connection in readable:
            if connection is parent:
                count = parent.recv() and sent
                continue
            answers.append(connection.answer())
            latencies.append((time.perf_counter() - busy.pop(connection)) * 1000)
            idle.insert(0, connection)
        if can_send and sent < count and time.perf_counter() >= due:
            connection = idle.pop()
            connection.send(body)
            busy[connection], sent = due, sent + 1
            body = series.body(sent)
    for answer in answers if checked else ():
        series.check(answer)
    return latencies
