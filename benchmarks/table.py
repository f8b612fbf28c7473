"""Figures beside their targets, printed as they are measured."""

import sys
import time


class WrongResultError(Exception):
    """What was timed is not right, so its time means nothing."""


def require(condition, message):
    if not condition:
        raise WrongResultError(message)


def progress(text):
    print(f"{time.strftime('%T')} {text}", file=sys.stderr, flush=True)


class Table:
    def __init__(self):
        self.met, self.missed = [], []

    def heading(self, text):
        print(f"\n{text}", flush=True)

    def row(self, name, value, form, *, least=None, most=None, note=""):
        """`form` formats the value and its target, as `"{:.2f} s"` does."""
        target = verdict = ""
        if least is not None or most is not None:
            met = value >= least if most is None else value <= most
            target = f">= {form.format(least)}" if most is None else f"<= {form.format(most)}"
            verdict = "met" if met else "MISSED"
            (self.met if met else self.missed).append(name)
        print(
            f"  {name:<46} {form.format(value):>10}  {target:<11} {verdict:<6}  {note}".rstrip(), flush=True
        )

    def summary(self):
        print(f"\n{len(self.met)} of {len(self.met) + len(self.missed)} targets met")
