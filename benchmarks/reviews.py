"""Series of reviews made from a recorded one, and the check of their answers.

A review is a function of its number, and its UID ends in that number. So an answer is enough to check it.
"""

import base64
import copy
import json
import re
from dataclasses import dataclass
from functools import cached_property, lru_cache

import msgspec

from benchmarks import fleet
from benchmarks.table import WrongResultError, require
from benchmarks.workloads import USUAL, VALUES, agent_workload, units
from tests.e2e.record import recording, reviews_of
from tests.e2e.replica import REGISTRATIONS

_UID = "7d3f1c52-9b1e-4c6a-8f20-"
_HOLE = re.compile(r"@(\d+)@")
_RESOURCE_PATHS = [
    [(f"/spec/containers/{index}/resources/{side}/{resource}", resource) for side, resource in VALUES]
    for index in range(2)
]


def record(cluster):
    """What the API server sends for a pod of the agent's DaemonSet, and for one of its Deployment."""
    cluster.start_controllers()
    with recording(cluster) as reviews:
        recorded = {
            kind: reviews_of(reviews, lambda kind=kind: cluster.create(agent_workload(kind)), count)[0]
            for kind, count in (("DaemonSet", cluster.nodes), ("Deployment", 1))
        }
    cluster.processes["kube-controller-manager"].kill()
    cluster.delete(REGISTRATIONS, "recorder")
    return recorded


@dataclass(frozen=True)
class Series:
    recorded: dict
    nodes: int
    declared_differ: bool = False
    settings_differ: bool = False
    new_revisions: bool = False
    """Each pass over the nodes is the rollout of another revision."""
    by_policy: bool = False
    """The pod has no settings of its own."""

    def agent(self, number):
        agent = USUAL
        if self.declared_differ:
            # The periods share no factor, so no two reviews of a run declare the same.
            a, b, c, d = number % 499, number % 503, number % 509, number % 521
            declared = (200 + a, 600 + b, 800 + c, 1800 + d), (100 + d, 300 + c, 700 + b, 900 + a)
            agent = agent._replace(declared=declared)
        if self.settings_differ:
            drift = (number % period for period in (9973, 9967, 9949, 9941))
            agent = agent._replace(millionths=tuple(map(sum, zip(agent.millionths, drift, strict=True))))
        return agent

    def expected(self, number):
        agent = self.agent(number)
        if self._pinned:
            return agent.sized(*fleet.allocatable(number % self.nodes))
        # With no node yet, each value is as declared, but between those of the smallest and the largest node.
        containers = zip(agent.declared, *(agent.sized(*each) for each in self._extremes), strict=True)
        return tuple(tuple(sorted(three)[1] for three in zip(*each, strict=True)) for each in containers)

    def fillers(self, number):
        """The texts that go into the holes of `pieces`."""
        revision = number // self.nodes if self.new_revisions else 0
        place = [f"{_UID}{number:012}", fleet.node_name(number % self.nodes), f"{revision:010}"]
        return place + _spelled(self.agent(number))

    def body(self, number):
        fillers, pieces = self.fillers(number), self.pieces.copy()
        pieces[1::2] = [fillers[int(hole)] for hole in pieces[1::2]]
        return "".join(pieces).encode()

    @cached_property
    def pieces(self):
        """The review's text, with the index of a filler at every odd place."""
        review = copy.deepcopy(self.recorded)
        request, holes = review["request"], (f"@{index}@" for index in range(100))
        meta, spec = request["object"]["metadata"], request["object"]["spec"]
        request["uid"], node, meta["labels"]["controller-revision-hash"] = (next(holes) for _ in range(3))
        if self._pinned:
            required = spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
            required["nodeSelectorTerms"][0]["matchFields"][0]["values"] = [node]
        for container in spec["containers"]:
            for side, resource in VALUES:
                container["resources"][side][resource] = next(holes)
        for key in USUAL.settings():
            if self.by_policy:
                del meta["annotations"][f"nodeshare.io/{key}"]
            elif key.endswith("-fraction"):
                meta["annotations"][f"nodeshare.io/{key}"] = next(holes)
        return _HOLE.split(json.dumps(review, separators=(",", ":")))

    def read(self, answer):
        """The number of the review that it answers, and the pod's sizes after its patch."""
        response = _decode_reply(answer).response
        require(response.allowed, "a pod was refused")
        number = int(response.uid.removeprefix(_UID))
        declared = self.agent(number).declared
        return number, _patched(declared, response.patch) if response.patch else declared

    def check(self, answer, *, totals_only=False):
        """Raises unless the answer admits the pod at the right size. Returns the review's number."""
        number, got = self.read(answer)
        expected = self.expected(number)
        if totals_only:
            got, expected = ([*map(sum, zip(*each, strict=True))] for each in (got, expected))
        if got != expected:
            raise WrongResultError(f"review {number} got {got}, not {expected}: {answer[:2000]}")
        return number

    @cached_property
    def _pinned(self):
        return "affinity" in self.recorded["request"]["object"]["spec"]

    @cached_property
    def _extremes(self):
        amounts = list(zip(*map(fleet.allocatable, range(self.nodes)), strict=True))
        return [*map(min, amounts)], [*map(max, amounts)]


class _Response(msgspec.Struct):
    uid: str
    allowed: bool
    patch: str = ""


class _Reply(msgspec.Struct):
    response: _Response


_decode_reply = msgspec.json.Decoder(_Reply).decode


@lru_cache(maxsize=1)
def _spelled(agent):
    return agent.quantities() + [value for key, value in agent.settings().items() if "fraction" in key]


@lru_cache(maxsize=8192)
def _patched(declared, patch):
    written = {each["path"]: each["value"] for each in msgspec.json.decode(base64.b64decode(patch))}
    return tuple(
        tuple(
            units(written[path], resource) if path in written else value
            for (path, resource), value in zip(paths, values, strict=True)
        )
        for paths, values in zip(_RESOURCE_PATHS, declared, strict=True)
    )
