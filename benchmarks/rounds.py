"""Throughput. Contenders take turns, round after round, so that a drift of the machine hits all alike."""

from contextlib import nullcontext
from statistics import median

from benchmarks import fleet
from benchmarks.load import CONNECTIONS, Connection, saturate
from benchmarks.table import progress, require
from tests.e2e.processes import eventually

FIRST_GUESS = 100_000  # reviews a second that no contender reaches


class Contender:
    """nodeshare, answering one series."""

    path = "/mutate"

    def __init__(self, server, series, background=nullcontext):
        self.server, self.series, self._background = server, series, background
        self.rates, self._cpu_rates, self._busy, self._generator_costs = [], [], [], []
        self._next = 0

    @property
    def rate(self):
        return median(self.rates)

    @property
    def cpu_rate(self):
        """Reviews per second of the server's own CPU time."""
        return median(self._cpu_rates)

    @property
    def generator_cost(self):
        """The load generator's CPU time as a share of the server's. Near 1, it is the bottleneck."""
        return median(self._generator_costs)

    def __str__(self):
        """A server that is not busy all the time was waiting for the load generator, or for its core."""
        spread = (max(self.rates) - min(self.rates)) / self.rate / 2
        return f"{self.rate:,.0f}/s ±{spread:.0%}, {self.cpu_rate:,.0f}/CPU s, {median(self._busy):.0%} busy"

    def run(self, seconds):
        self._warm_up()
        ample = int(seconds * (4 * max(self._cpu_rates) if self.rates else FIRST_GUESS)) + 1000
        numbers = range(self._next, self._next + ample)
        run = self._checked(
            lambda: saturate(self.server, self.path, self.series, numbers, seconds, self._background)
        )
        self._next += len(run.answers) + 2 * CONNECTIONS
        self.rates.append(len(run.answers) / run.seconds)
        self._cpu_rates.append(len(run.answers) / run.server_seconds)
        self._busy.append(run.server_seconds / run.seconds)
        self._generator_costs.append(run.generator_seconds / run.server_seconds)

    def _warm_up(self):
        """One review a shape, since the last contender may have pushed this template out of memory."""
        differ = self.series.declared_differ or self.series.new_revisions
        with Connection(self.server.port) as connection:
            for _ in range(CONNECTIONS if differ else fleet.SHAPES):
                connection.ask(self.series.body(self._next), self.path)
                self._next += 1

    def _checked(self, timed):
        before = self._counts()
        run = timed()
        numbers = {self.series.check(answer) for answer in run.answers}
        require(len(numbers) == len(run.answers), "a review was answered twice")
        total, sized = (now - then for now, then in zip(self._counts(), before, strict=True))
        # wrk leaves without the answers that are under way.
        agree = total == sized and 0 <= sized - len(numbers) <= CONNECTIONS
        require(agree, f"{len(numbers)} answers, but the server counts {total} reviews, {sized} sized")
        return run

    def _counts(self):
        """Once they stand still."""
        readings = [None]

        def settled():
            counts = [
                self.server.metric("nodeshare_reviews_total", **by) for by in ({}, {"outcome": "sized"})
            ]
            readings.append(counts)
            return counts == readings[-2] and counts

        return eventually(settled, interval=0.01)


class Opa(Contender):
    path = "/"

    def _checked(self, timed):
        run = timed()
        for answer in run.answers:
            self.series.check(answer, totals_only=True)
        return run


class Floor(Contender):
    def _checked(self, timed):
        run = timed()
        require(len(set(run.answers)) == 1, "the floor's answers differ")
        self.series.check(run.answers[0])
        return run


def take_turns(contenders, options):
    for number in range(options.rounds):
        progress(f"round {number + 1} of {options.rounds}")
        for contender in contenders:
            contender.run(options.seconds)


def ratio(ours, theirs):
    """The median over the rounds."""
    return median(a / b for a, b in zip(ours.rates, theirs.rates, strict=True))
