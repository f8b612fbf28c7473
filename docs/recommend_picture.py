"""Draws docs/recommend.svg: two of the plots that `nodeshare recommend --demo --html FILE` writes."""

import subprocess
import sys
from pathlib import Path

import msgspec

from webhook.cli.page.plots import plot
from webhook.reports.recommend.result import Recommendation

SHOWN = (("ebpf-agent", "memory"), ("log-agent", "cpu"))


def main() -> None:
    output = subprocess.check_output([sys.executable, "-m", "webhook", "recommend", "--demo", "-o", "json"])
    report = msgspec.json.decode(output, type=Recommendation)
    formulas = {(each.name, x.resource): x for each in report.daemon_sets for x in each.formulas}
    titled = {
        f"{name} (simulated), {resource}: {formulas[name, resource].formula}": formulas[name, resource]
        for name, resource in SHOWN
    }
    Path(__file__).with_name("recommend.svg").write_bytes(plot(titled, report.nodes))


if __name__ == "__main__":
    main()
