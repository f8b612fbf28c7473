"""Child processes, free ports and waiting."""

import socket
import subprocess
import time
from pathlib import Path
from random import SystemRandom

from prometheus_client.parser import text_string_to_metric_families

from tests.e2e.tools import ROOT

# Below the range of outgoing connections, so that none takes a port before its server starts.
_PORTS = range(12000, 32000)
_given = set()


def free_port():
    while True:
        port = SystemRandom().choice(_PORTS)  # not the global generator: property tests seed that
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        if port not in _given:
            _given.add(port)
            return port


def eventually(check, timeout=30, interval=0.05, what=None):
    """The first true result of `check()`. An AssertionError in it counts as "not yet".

    A `check` that only asserts must end with `return True`.
    """
    deadline = time.monotonic() + timeout
    while True:
        failure = None
        try:
            if result := check():
                return result
        except AssertionError as error:
            failure = error
        if time.monotonic() > deadline:
            place = getattr(check, "__qualname__", check)
            raise AssertionError(
                f"not within {timeout} s: {what or place}: {failure or result!r}"
            ) from failure
        time.sleep(interval)


def total(metrics, name, /, **labels):
    """In the text of `/metrics`, the sum of the samples of that name that have these labels."""
    lines = [line for line in metrics.splitlines() if line.startswith((name + "{", name + " "))]
    families = text_string_to_metric_families("\n".join(lines))
    return sum(each.value for f in families for each in f.samples if labels.items() <= each.labels.items())


class Process:
    """A server of ours, with its output in a file."""

    def __init__(self, command, log_path, env=None, cwd=ROOT):
        self.log_path = Path(log_path)
        with self.log_path.open("ab") as log:
            self.popen = subprocess.Popen(
                [str(part) for part in command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=env,
                cwd=cwd,
            )
        self.pid = self.popen.pid

    def log(self):
        return self.log_path.read_text(errors="replace")

    def wait_until(self, check, what, timeout=90):
        """Like `eventually`, but an exit fails at once, and a failure shows the end of the log."""

        def running_and_done():
            if self.popen.poll() is not None:
                raise RuntimeError(f"exit {self.popen.returncode} before {what}:\n{self.log()[-4000:]}")
            return check()

        try:
            return eventually(running_and_done, timeout, what=what)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.log()[-4000:]}") from None

    def stop(self, timeout=60):
        """SIGTERM; the exit code."""
        self.popen.terminate()
        try:
            return self.popen.wait(timeout)
        finally:
            self.kill()

    def kill(self):
        self.popen.kill()
        self.popen.wait()
