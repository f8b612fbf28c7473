"""Cores, and what a process has used."""

import os
import re
from contextlib import contextmanager, suppress
from pathlib import Path

ALL_CORES = sorted(os.sched_getaffinity(0))
SERVER_CORE = ALL_CORES[-1:]
LOAD_CORE = ALL_CORES[:1]
OTHER_CORES = ALL_CORES[1:-1] or LOAD_CORE
"""For the control plane and the benchmark itself. With two cores, they share the load generator's."""


@contextmanager
def on_cores(cores):
    """Pins this thread, and for good the threads and processes that it starts meanwhile."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def move(pid, cores):
    _for_each_thread(pid, lambda thread: os.sched_setaffinity(thread, cores))


def lower_priority(pid):
    _for_each_thread(pid, lambda thread: os.setpriority(os.PRIO_PROCESS, thread, 19))


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def children_cpu_seconds():
    """Of those that have ended."""
    times = os.times()
    return times.children_user + times.children_system


def resident_mib(pid):
    return _status_mib(pid, "VmRSS")


def peak_mib(pid):
    return _status_mib(pid, "VmHWM")


def _status_mib(pid, field):
    return int(re.search(rf"{field}:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def _for_each_thread(pid, action):
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with suppress(ProcessLookupError):
            action(int(thread.name))
