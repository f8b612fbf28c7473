"""A seeded scenario: a busy cluster, and what happens to it.

The scheduler may place a Deployment's pods differently in each play. So that this decides nothing,
a node is either full, and then takes no Deployment's pod, or has room for everything as declared.
"""

from dataclasses import dataclass
from random import Random

from tests.e2e.scenarios.cluster import CRITICAL

MI_PER_MILLICORE = 4


def size(millicores):
    return f"cpu={millicores}m memory={millicores * MI_PER_MILLICORE}Mi"


@dataclass(frozen=True)
class Node:
    name: str
    millicores: int
    databases: tuple[int, ...] = ()
    """The millicores of each pod that other teams run there."""
    is_full: bool = False


@dataclass(frozen=True)
class Workload:
    name: str
    kind: str
    millicores: int
    settings: dict
    priority: str = ""
    surge: bool = False
    replicas: int = 0


@dataclass(frozen=True)
class Scenario:
    nodes: list[Node]
    quota: int | None
    """On requests, in millicores."""
    steps: list[tuple[str, object]]
    """The name of a method of `Play`, and its argument."""


def generate(seed):
    random = Random(seed)
    # A pod that may preempt does so before a race between replicas can heal. So agents either
    # have different priorities, or shares that add up to more than a node.
    has_priorities = seed % 2 == 0
    agents = [_agent(random, f"agent-{number}", has_priorities) for number in range(3)]
    web = Workload("web", "Deployment", 50, _settings(random, 10, 30), replicas=random.randint(2, 6))
    workloads, most_replicas = [*agents, web], web.replicas + random.randint(2, 6)
    per_node, anywhere = 2 * sum(each.millicores for each in agents), 2 * most_replicas * web.millicores

    nodes = [_full_node(random, "full", per_node)]
    nodes += [_busy_node(random, f"busy-{number}", per_node + anywhere) for number in range(2)]
    joining = [Node(f"new-{number}", random.choice([8, 32, 96]) * 1000) for number in range(2)]
    declared_peak = per_node * len(nodes + joining) + anywhere
    quota = random.choice([None, declared_peak, 4 * declared_peak])

    steps = [("deploy", each) for each in random.sample(workloads, len(workloads))]
    later = [("join", each) for each in joining] + [("roll", each) for each in random.sample(workloads, 2)]
    later.append(("scale", (web, most_replicas)))
    return Scenario(nodes, quota, steps + random.sample(later, len(later)))


def _agent(random, name, has_priorities):
    settings = _settings(random, 5, 20) if has_priorities else _settings(random, 25, 60)
    priority = random.choice(["", "high", CRITICAL]) if has_priorities else ""
    return Workload(
        name, "DaemonSet", random.choice([50, 100, 200]), settings, priority, random.random() < 0.5
    )


def _settings(random, least, most):
    resources = random.choice([["cpu"], ["memory"], ["cpu", "memory"]])
    return {f"request-{resource}": f"{random.randint(least, most)}%" for resource in resources}


def _busy_node(random, name, needed):
    millicores = random.choice([8, 16, 32]) * 1000
    taken = millicores - needed - random.choice([0, 500, 2000])
    return Node(name, millicores, (taken // 2, taken - taken // 2))


def _full_node(random, name, needed):
    """No agent fits until one preempts a database. Then all of them do."""
    millicores = random.choice([8, 32]) * 1000
    return Node(name, millicores, (needed, needed, millicores - 2 * needed - 10), is_full=True)
