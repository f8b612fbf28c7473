"""`make differential`: sends the same generated reviews to a commit and to the working tree."""

import argparse
import difflib
import json
import logging
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import yaml

from tests.differential import cases

ROOT = Path(__file__).parents[2]
SAMPLE = Path(__file__).with_name("sample.jsonl")
SHOWN = 3


@contextmanager
def answering(commit):
    """A function that gives that commit's answer to a case."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", commit, "webhook", "tests"], cwd=ROOT)
        subprocess.run(["tar", "-xC", folder], input=archive, check=True)
        command = [sys.executable, "-c", Path(cases.__file__).read_text()]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, cwd=folder, text=True, **pipes) as process:

            def answer(case):
                print(json.dumps(case), file=process.stdin, flush=True)
                return json.loads(process.stdout.readline())

            yield answer


def compare(theirs, seeds):
    differences = Counter()
    for seed in seeds:
        case = cases.case(seed)
        for turn, (old, new) in enumerate(zip(theirs(case), cases.answer(case), strict=True), 1):
            if field := next((field for field in old if old[field] != new[field]), None):
                differences[field] += 1
                if differences[field] <= SHOWN:
                    print(f"seed {seed}, review {turn}: {field}")
                    print(*_differing_lines(old[field], new[field]), sep="\n")
                break
    print(f"{len(seeds)} cases; differences: {dict(differences) or 'none'}")
    return bool(differences)


def _differing_lines(old, new):
    lines = difflib.unified_diff(*(yaml.safe_dump(each).splitlines() for each in (old, new)), n=2)
    return list(lines)[2:]


def write_sample(theirs, seeds):
    with SAMPLE.open("w") as file:
        for seed in seeds:
            if cases.follows_the_settings_alone(case := cases.case(seed)):
                sample = {"seed": seed, "sizes": theirs(case)[0]["sizes"]}
                print(json.dumps(sample, separators=(",", ":")), file=file)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="make differential ARGS=", description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("--cases", type=int, default=100_000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--write-sample", action="store_true", help="keep the commit's sizes as fixtures")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    seeds = range(options.first_seed, options.first_seed + options.cases)
    with answering(options.commit) as theirs:
        sys.exit((write_sample if options.write_sample else compare)(theirs, seeds))
