"""Where the time of a review goes when nothing is remembered, without HTTP and TLS."""

import gc
import time
from itertools import pairwise
from statistics import median

from benchmarks import fleet
from benchmarks.reviews import Series
from tests.builders import Webhook
from webhook.admission.patch import answer_for, patch_of
from webhook.admission.wire import Reader, allow
from webhook.model.eligibility import target_node
from webhook.model.objects import Pod
from webhook.sizing import prepare, size

REVIEWS = 3000
STAGES = ("decode the review", "read settings and values", "size", "patch and record", "encode the reply")


def run(bench):
    series = Series(bench.recorded["DaemonSet"], fleet.SHAPES, declared_differ=True)
    state = Webhook(*map(fleet.node, range(fleet.SHAPES))).state
    gc.collect()
    read, laps = Reader(Pod), []
    for number in range(REVIEWS):
        body, marks = series.body(number), []
        marks.append(time.perf_counter())
        request = read(body)
        marks.append(time.perf_counter())
        prepared = prepare(request.object, request.namespace, state)
        node = state.nodes[target_node(request.object.spec)]
        marks.append(time.perf_counter())
        result = size(prepared, node, state)
        marks.append(time.perf_counter())
        answer = answer_for(prepared, result)
        marks.append(time.perf_counter())
        reply = allow(
            request.uid, patch_of(answer, request.object.metadata.annotations, node.name), answer.warnings
        )
        marks.append(time.perf_counter())
        series.check(reply)
        laps.append([after - before for before, after in pairwise(marks)])
    bench.table.heading("stages of a review that is one of a kind")
    for name, seconds in zip(STAGES, zip(*laps, strict=True), strict=True):
        bench.table.row(name, median(seconds) * 1e6, "{:.0f} µs")
