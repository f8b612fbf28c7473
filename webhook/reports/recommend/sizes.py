"""A DaemonSet's requests and limits today, and under its new policy, both from real sizing."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from webhook.model.names import CPU, MEMORY
from webhook.model.nodes import Node
from webhook.model.objects import Pod, SizingPolicy
from webhook.model.pods import Sizes, sizes_of
from webhook.model.state import ClusterState
from webhook.reports.recommend.formulas import UNITS, Line, number, two_digits_up
from webhook.reports.recommend.inventory import DaemonSet
from webhook.reports.recommend.measurements import Subject
from webhook.reports.recommend.policies import Keys, PolicyWriter
from webhook.reports.recommend.result import HEADROOM, NEARLY, Measurement
from webhook.resize.in_place import LARGEST_DROP
from webhook.resources import LIMITS, ONE, REQUESTS, Nanos, Property, format_quantity
from webhook.sizing import Result, prepare, size


@dataclass
class Proposal:
    """`now` and `results` are by node."""

    policy: SizingPolicy
    limits: Keys
    now: dict[str, Sizes]
    results: dict[str, Result]
    capped: list[Subject]
    """Their limits stay as they are, since a bound would hold new ones too low."""


def in_units(nanos: Nanos, resource: str) -> float:
    return round(float(nanos / ONE) / UNITS[resource], 3)


def amount(sizes: Sizes, subject: Subject, which: Property) -> float:
    """0 where there is none."""
    container, resource = subject
    return in_units(sizes[container].amount((which, resource)), resource) if container in sizes else 0


def propose(
    daemon_set: DaemonSet,
    state: ClusterState,
    writer: PolicyWriter,
    measured: Mapping[Subject, Sequence[Measurement]],
    lines: Mapping[Subject, Line],
    *,
    may_lower: bool,
) -> Proposal:
    """Leaves the new policy in `state`. `may_lower` is whether the usage justifies a lower memory limit."""
    now = _sizes_now(daemon_set, state)

    def attempt(limits: Keys) -> Proposal:
        policy = writer.policy(limits)
        state.policies.put(policy)
        return Proposal(policy, limits, now, _sized(writer.template(limits), daemon_set.nodes, state), [])

    plain = attempt({})
    declared = sizes_of(daemon_set.template.spec)
    limits: Keys = {}
    for subject, line in lines.items():
        wanted = [each.wanted for each in plain.results.values()] or [declared]
        if not any(amount(sizes, subject, LIMITS) for sizes in wanted):
            continue
        if subject[1] == MEMORY:
            limits[subject] = _memory_limit(plain, subject, measured[subject], line)
        elif any(_needs_cpu_limit(now[node], each.wanted, subject) for node, each in plain.results.items()):
            limits[subject] = {"limit-cpu": f"{HEADROOM}x request"}
        if subject in limits and not (may_lower and subject[1] == MEMORY):
            limits[subject] |= _floor(now.values(), subject)
    proposal = attempt(limits) if limits else plain
    if floors := {each: keys for each in limits if (keys := _floor_after_drop(proposal, each))}:
        limits = {subject: keys | floors.get(subject, {}) for subject, keys in limits.items()}
        proposal = attempt(limits)
    if capped := [each for each in limits if _is_harmful(proposal, each, measured[each], may_lower)]:
        proposal = attempt({subject: keys for subject, keys in limits.items() if subject not in capped})
        proposal.capped = capped
    return proposal


def _sized(template: Pod, nodes: Iterable[Node], state: ClusterState) -> dict[str, Result]:
    prepared = prepare(template, template.metadata.namespace, state)
    return {node.name: size(prepared, node, state) for node in nodes} if prepared else {}


def _sizes_now(daemon_set: DaemonSet, state: ClusterState) -> dict[str, Sizes]:
    """The live pod's, or else what a new pod would get."""
    template = daemon_set.template
    sizes = dict.fromkeys((node.name for node in daemon_set.nodes), sizes_of(template.spec))
    live = {pod.node: pod.sizes for pod in daemon_set.pods.values() if pod.node in sizes}
    if state.opted_in(template.metadata.namespace, template.metadata.labels):
        empty = (node for node in daemon_set.nodes if node.name not in live)
        sizes |= {node: result.wanted for node, result in _sized(template, empty, state).items()}
    return {node: each | live.get(node, {}) for node, each in sizes.items()}


def _memory_limit(
    plain: Proposal, subject: Subject, measurements: Sequence[Measurement], line: Line
) -> dict[str, str]:
    def request(each: Measurement) -> float:
        result = plain.results.get(each.node)  # which an override or a bound may have moved off the line
        return (amount(result.wanted, subject, REQUESTS) if result else 0) or max(int(line.at(each.size)), 1)

    # One more Mi, since sizing rounds the limit down.
    factor = max((each.value * HEADROOM + 1) / request(each) for each in measurements)
    return {"limit-memory": f"{number(two_digits_up(max(factor, 1)))}x request"}


def _needs_cpu_limit(now: Sizes, wanted: Sizes, subject: Subject) -> bool:
    """Where the request reaches it, or where it follows the request and would fall."""
    limit = amount(wanted, subject, LIMITS)
    reached = amount(wanted, subject, REQUESTS) >= NEARLY * limit
    return bool(limit) and (reached or limit < amount(now, subject, LIMITS))


def _floor(now: Iterable[Sizes], subject: Subject) -> dict[str, str]:
    container, resource = subject
    highest = max((sizes[container].amount((LIMITS, resource)) for sizes in now), default=0)
    return {f"minimum-limit-{resource}": format_quantity(highest, resource)} if highest else {}


def _floor_after_drop(proposal: Proposal, subject: Subject) -> dict[str, str]:
    """For a limit far below declared, which `plan --strict` refuses with no minimum: the lowest proposed."""
    container, resource = subject
    key = (LIMITS, resource)
    results = [each for each in proposal.results.values() if container in each.wanted]
    lowest = min(results, key=lambda each: each.wanted[container].amount(key), default=None)
    if lowest is None:
        return {}
    limit, declared = (sizes[container].amount(key) for sizes in (lowest.wanted, lowest.declared))
    drops = 0 < LARGEST_DROP * limit < declared
    return {f"minimum-limit-{resource}": format_quantity(limit, resource)} if drops else {}


def _is_harmful(
    proposal: Proposal, subject: Subject, measurements: Sequence[Measurement], may_lower: bool
) -> bool:
    """Whether a limit would fall where it must not: an old `maximum` bounds a limit once it is sized."""
    peaks = {each.node: each.value for each in measurements}
    for node, result in proposal.results.items():
        before, after = (amount(sizes, subject, LIMITS) for sizes in (proposal.now[node], result.wanted))
        protected = subject[1] == CPU or not may_lower or after < peaks.get(node, 0) * HEADROOM
        if subject[1] not in result.resources or (0 < after < before and protected):
            return True
    return False
