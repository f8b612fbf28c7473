"""Runs a command, and measures it.

A child's peak memory starts at its parent's, so this file runs as a small parent in between.
"""

import os
import resource
import signal
import subprocess
import sys
import time
from collections import namedtuple
from pathlib import Path

NODESHARE = Path(sys.executable).with_name("nodeshare")
TIMEOUT_SECONDS = 900

Usage = namedtuple("Usage", "seconds cpu_seconds mib")


def timed(output, *command, exits=(0,)):
    """The command's stdout goes to the file `output`. It sees no kubeconfig but the one that it is given."""
    parent = [sys.executable, "-I", "-S", __file__, *map(str, (output, *command))]
    environment = os.environ | {"KUBECONFIG": os.devnull}
    done = subprocess.run(parent, capture_output=True, text=True, env=environment)
    code, *usage = done.stdout.split() or [None]
    if code not in map(str, exits):
        raise RuntimeError(f"{' '.join(parent[5:])} exited with {code}:\n{done.stderr[-2000:]}")
    return Usage(*map(float, usage))


def _measure(output, *command):
    with Path(output).open("wb") as file:
        started = time.monotonic()
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=file)
        signal.signal(signal.SIGALRM, lambda *_: child.kill())  # `wait` with a timeout polls, 50 ms apart
        signal.alarm(TIMEOUT_SECONDS)
        code, seconds = child.wait(), time.monotonic() - started
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(code, seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


if __name__ == "__main__":
    _measure(*sys.argv[1:])
