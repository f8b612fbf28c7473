"""Each command and library call on an input, and on ten and a hundred times that.

The figure is how many times longer the last tenfold step takes, in CPU time. Linear work gives 10 or less.
"""

import gc
import json
import logging
import tempfile
import time
from pathlib import Path

from benchmarks import fleet, library, snapshots
from benchmarks.table import require
from benchmarks.timed import NODESHARE, timed
from benchmarks.workloads import agent_workload

STEPS = (1, 10, 100)
MOST_GROWTH = 15  # ten, and room for a sort and for the processor's caches
SNAPSHOT_BYTES = 50 * 10**6
ENOUGH_SECONDS, MOST_CALLS = 0.2, 200


def run(bench):
    with tempfile.TemporaryDirectory(prefix="nodeshare-bench-") as folder:
        _library(bench, Path(folder))
        _commands(bench, Path(folder))


def _library(bench, folder):
    bench.table.heading("scaling: the library; growth in the last tenfold step")
    logging.getLogger("webhook").setLevel(logging.ERROR)
    for name, (case, smallest) in library.cases(folder).items():
        sizes = [max(round(smallest * bench.options.scale), 1) * step for step in STEPS]
        seconds = [_least_seconds(case(size)) for size in sizes]
        note = ", ".join(
            f"{size:,}: {1000 * each:,.2f} ms" for size, each in zip(sizes, seconds, strict=True)
        )
        bench.table.row(name, seconds[2] / seconds[1], "{:.1f}x", most=MOST_GROWTH, note=note)


def _least_seconds(call):
    gc.collect()
    gc.freeze()  # or the collector would charge this call for the inputs of all others
    seconds = []
    while len(seconds) < 2 or (sum(seconds) < ENOUGH_SECONDS and len(seconds) < MOST_CALLS):
        started = time.process_time()
        call()
        seconds.append(time.process_time() - started)
    gc.unfreeze()
    return min(seconds)


def _commands(bench, folder):
    sizes = [bench.scaled(SNAPSHOT_BYTES) * step // 100 for step in STEPS]
    bench.table.heading(
        f"scaling: the commands, on snapshots of {', '.join(f'{n / 1e6:g}' for n in sizes)} MB"
    )
    files = {form: [folder / f"{size}.{form}" for size in sizes] for form in ("json", "yaml")}
    counts = {path: snapshots.write(path, int(path.stem)) for paths in files.values() for path in paths}
    manifest, output = folder / "agent.json", folder / "output"
    manifest.write_text(json.dumps(agent_workload()))
    first = fleet.node_name(0)
    # All commands read files alike, so one stands for the rest on YAML.
    for name, form, arguments, shows in (
        ("nodes", "json", ["nodes"], "node-{:06}"),
        ("nodes, from YAML", "yaml", ["nodes"], "node-{:06}"),
        ("nodes -o yaml", "json", ["nodes", "-o", "yaml"], "node-{:06}"),
        ("plan", "json", ["plan", "-f", manifest], "log-agent"),
        ("plan -o yaml", "json", ["plan", "-f", manifest, "-o", "yaml"], "node-{:06}"),
        ("gpus", "json", ["gpus"], "node-{:06}"),
        ("topology", "json", ["topology"], "node-{:06}"),
        ("rank", "json", ["rank", first], "log-agent"),
        ("audit", "json", ["audit", "--details"], "log-agent-{:06}"),
    ):
        usages = []
        for path in files[form]:
            usages.append(timed(output, NODESHARE, *arguments, "--snapshot", path, exits=(0, 1)))
            last = shows.format(counts[path] - 1)
            require(last in output.read_text(), f"{name} does not show {last}")
        note = (
            f"{', '.join(f'{each.cpu_seconds:.2f}' for each in usages)} s; {usages[2].mib:,.0f} MiB at most"
        )
        growth = usages[2].cpu_seconds / usages[1].cpu_seconds
        bench.table.row(name, growth, "{:.1f}x", most=MOST_GROWTH, note=note)
    bench.table.row("demo, which has one size", timed(output, NODESHARE, "demo").cpu_seconds, "{:.2f} s")
