"""The `console` examples of a page of the manual."""

import re
import sys

from tests.e2e.tools import ROOT, run
from tests.reports.objects import environment


def console_examples(page):
    """Each command's arguments, with the output that the page shows."""
    return re.findall(
        r"```console\n\$ nodeshare (.*?)\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.S
    )


def run_example(arguments):
    return run(sys.executable, "-m", "webhook", *arguments.split(), env=environment({"COLUMNS": "80"}))
