"""The examples in the reports' pages are real."""

import re
from pathlib import Path

import pytest

from tests.reports.objects import nodeshare

ROOT = Path(__file__).parents[2]
TEXT = "".join((ROOT / "docs" / page).read_text(encoding="utf-8") for page in ("plan.md", "reports.md"))
EXAMPLES = dict(re.findall(r"```console\n\$ nodeshare (.*?)\n(.*?)```", TEXT, re.S))


@pytest.fixture(autouse=True)
def in_the_checkout(monkeypatch):
    monkeypatch.chdir(ROOT)


@pytest.mark.parametrize("command", EXAMPLES)
def test_a_command_prints_what_the_page_shows(command):
    done = nodeshare(*command.split(), env={"COLUMNS": "80"})

    assert (done.stdout, done.stderr) == (EXAMPLES[command], "")


def test_the_library_example_holds():
    [code] = re.findall(r"```python\n(.*?)```", TEXT, re.S)

    exec(code, {})
