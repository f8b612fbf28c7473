"""Random pods, settings, LimitRanges and policies, for the property tests and the real API server."""

from tests.builders import container, limit_range, node, pod, policy, resources, sidecar, topology

CORE, BLOCKS, GPU, PAGES = (
    "tencent.com/vcuda-core",
    "tencent.com/vcuda-memory",
    "nvidia.com/gpu",
    "hugepages-2Mi",
)
LADDERS = {
    "cpu": ["0", "1m", "7m", "100m", "250m", "805m", "1", "2", "3500m", "12"],
    "memory": ["0", "1500k", "8Mi", "20Mi", "100M", "256Mi", "1G", "1.2Gi", "4Gi", "40Gi"],
    "ephemeral-storage": ["0", "10M", "500Mi", "2Gi", "30G"],
    PAGES: ["2Mi", "8Mi", "100Mi", "512Mi"],
    GPU: ["1", "2", "4"],
    CORE: ["10", "50", "100", "200"],
    BLOCKS: ["1", "8", "59", "100"],
}
"""Ascending."""
STEPS = {"cpu": ["50m", "1"], "memory": ["64Mi", "1M"], "ephemeral-storage": ["1Gi"], PAGES: ["4Mi"]}
OVERCOMMITTED = ["cpu", "memory", "ephemeral-storage"]
FRACTIONS = ["0.001", "1%", "0.05", "1/7", "12.5%", "1/3", "0.9", "1"]
NAMES = ["a", "b", "c", "istio-proxy"]

NODES = [
    node(
        "cpu=1930m memory=3388304Ki ephemeral-storage=18242267924 pods=17", "small", "cpu=2 memory=3943312Ki"
    ),
    node(
        f"cpu=32 memory=65680500Ki ephemeral-storage=900G pods=110 {GPU}=8 {PAGES}=1Gi",
        "numa",
        labels={"pool": "gpu"},
    ),
    node(f"cpu=15890m memory=61923776Ki pods=110 {GPU}=4 {PAGES}=512Mi", "one-zone-pods"),
    node(f"cpu=64 memory=263679048Ki ephemeral-storage=500G pods=250 {CORE}=400 {BLOCKS}=236", "cards"),
]
TOPOLOGIES = [
    topology(
        f"cpu=14 memory=30Gi {GPU}=4 {PAGES}=512Mi", f"cpu=16 memory=32Gi {GPU}=4 {PAGES}=512Mi", name="numa"
    ),
    topology(f"cpu=7 memory=29Gi {GPU}=2", f"cpu=8 memory=30Gi {GPU}=2", name="one-zone-pods", scope="pod"),
]


def _pair(rng, resource):
    """Two values, the first no larger."""
    ladder = LADDERS[resource]
    return [ladder[index] for index in sorted(rng.randrange(len(ladder)) for _ in range(2))]


def _declared(rng, guaranteed):
    """Requests and limits as the API server's defaulting leaves them."""
    requests, limits = [], []
    for resource in LADDERS:
        low, high = _pair(rng, resource)
        if guaranteed and resource in ("cpu", "memory"):
            sides = (high, high)
        elif resource in OVERCOMMITTED:
            sides = rng.choice([(low, high), (low, high), (low, None), (high, high), (None, None)])
        else:
            sides = (high, high) if requests and rng.random() < 0.08 else (None, None)
        for held, value in zip((requests, limits), sides, strict=True):
            held += [f"{resource}={value}"] * (value is not None)
    return " ".join(requests), " ".join(limits)


def _size(rng, resource, side):
    ladder, per = LADDERS[resource], rng.choice(["cpu", "pods", GPU])
    choices = [
        rng.choice(ladder),
        f"{rng.choice(ladder)} + {rng.randint(1, 30)}%",
        f"2% + {ladder[1]} per {per}",
    ]
    if side == "limit":
        choices += ["1x request", "2.5x request", "keep-ratio", "none"]
    return rng.choice(choices)


def sizing_keys(rng, resource):
    keys, name = {}, resource.replace("/", "_")
    for side in ("request", "limit"):
        kind = rng.choice(["fraction", "formula", None])
        if kind == "fraction":
            keys[f"{side}-{name}-fraction"] = rng.choice(FRACTIONS)
        elif kind:
            keys[f"{side}-{name}"] = _size(rng, resource, side)
    for verb, value in zip(("minimum", "maximum"), _pair(rng, resource), strict=True):
        if rng.random() < 0.35:
            keys[f"{verb}-{rng.choice(['', '', 'request-', 'limit-'])}{name}"] = value
    if rng.random() < 0.15:
        keys[f"step-{name}"] = rng.choice(STEPS.get(resource, ["2"]))
    return keys


def settings(rng):
    keys = {}
    for resource in LADDERS:
        if rng.random() < (0.8 if resource in ("cpu", "memory") else 0.15):
            keys |= sizing_keys(rng, resource)
        if rng.random() < 0.1:
            owner = rng.choice([*NAMES, "side"])
            keys |= {f"{owner}/{key}": value for key, value in sizing_keys(rng, resource).items()}
    for key, values in [
        ("exclude-containers", ["a", "b,side", "c,absent"]),
        ("basis", ["capacity", "numa-zone", f"share of {GPU}", "share of cpu"]),
        ("fit", ["true"]),
    ]:
        if rng.random() < 0.2:
            keys[key] = rng.choice(values)
    return keys


def random_pod(rng):
    """Most are valid, and as defaulted; not all, where they have pod-level resources."""
    guaranteed = rng.random() < 0.2
    containers = [
        container(name, *_declared(rng, guaranteed)) for name in rng.sample(NAMES, rng.randint(1, 3))
    ]
    inits = [
        make(name, *_declared(rng, guaranteed)) for make, name in ((sidecar, "side"), (container, "init"))
    ]
    spec = {"initContainers": rng.sample(inits, rng.choice([0, 0, 1, 2]))}
    if rng.random() < 0.2:
        requests = rng.sample(["cpu=12", "cpu=50", "memory=9Gi", "memory=200Gi"], rng.randint(0, 2))
        limits = rng.sample(["cpu=50", "memory=200Gi", f"{PAGES}=2Gi"], rng.randint(0, 2))
        spec["resources"] = resources(" ".join(requests), " ".join(limits))
    pinned = rng.choice([each["metadata"]["name"] for each in NODES] * 2 + [None, None, "gone"])
    return pod(settings(rng), *containers, node=pinned, **spec)


def random_limit_ranges(rng):
    ranges = []
    for index in range(rng.choice([0, 1, 1, 2])):
        resource, kind = rng.choice(["cpu", "memory"]), rng.choice(["Container", "Pod"])
        ladder, fields = LADDERS[resource], {}
        for field, values in [
            ("min", ladder[1:4]),
            ("max", ladder[-2:]),
            ("maxLimitRequestRatio", ["3", "8.05", "12.5"]),
        ]:
            if rng.random() < 0.5:
                fields[field] = f"{resource}={rng.choice(values)}"
        if kind == "Container" and rng.random() < 0.5:
            fields |= {"default": f"{resource}={ladder[-3]}", "defaultRequest": f"{resource}={ladder[-4]}"}
        ranges.append(limit_range(kind, f"limits-{index}", **fields))
    return ranges


def random_policies(rng):
    if rng.random() < 0.7:
        return []
    override = {"nodeSelector": {"matchLabels": {"pool": "gpu"}}, "settings": sizing_keys(rng, "cpu")}
    containers = {"b": sizing_keys(rng, "memory")}
    return [policy({"request-cpu": "3%", "limit-memory": "10%"}, containers=containers, overrides=[override])]


def tenants():
    """They leave `fit` little room."""
    return [
        pod({}, container("app", "cpu=1500m memory=3Gi"), node=each["metadata"]["name"], labels={})
        for each in NODES
    ]
