import json
from fractions import Fraction
from random import Random

import msgspec
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests import generate
from tests.builders import NAMESPACE, Admitted, Webhook, admit, container, node, pod, quota
from webhook.model.defaulting import defaulted
from webhook.model.objects import Pod
from webhook.model.pods import pod_totals, sizes_of
from webhook.model.room import room_for
from webhook.model.validation import violation
from webhook.resources import MILLI, parse_quantity
from webhook.sizing.rules.split import split

millis = st.integers(1, 64_000)
weights = st.lists(millis, min_size=1, max_size=8)


def cpu_pod(settings, requests, limits=None):
    limits = limits or [None] * len(requests)
    pairs = enumerate(zip(requests, limits, strict=True))
    return pod(settings, *(container(f"c{i}", f"cpu={r}m", f"cpu={n}m" if n else "") for i, (r, n) in pairs))


def in_millis(values):
    return [parse_quantity(value) // MILLI for value in values]


@given(
    st.integers(0, 10**6),
    st.lists(st.tuples(st.integers(1, 10**9), st.integers(1, 500)), min_size=1, max_size=9),
)
def test_only_floors_push_a_split_over_its_total(total, members):
    weights, floors = map(list, zip(*members, strict=True))
    shares = split(total, weights, floors)
    assert sum(shares) == max(total, sum(floors))
    assert all(share >= floor for share, floor in zip(shares, floors, strict=True))


@given(st.integers(0, 10**6), weights)
def test_without_floors_a_share_is_within_one_of_its_quota(total, weights):
    shares = split(total, weights, [0] * len(weights))
    assert all(abs(s - Fraction(total * w, sum(weights))) < 1 for s, w in zip(shares, weights, strict=True))


@given(weights, st.integers(1, 1000), st.integers(8000, 256_000), st.integers(8, 8000), st.integers(0, 8000))
def test_the_total_is_the_budget_within_its_bounds(requests, thousandths, cores, minimum, span):
    keys = {
        "request-cpu-fraction": f"{thousandths}/1000",
        "minimum-cpu": f"{minimum}m",
        "maximum-cpu": f"{minimum + span}m",
    }
    sized = admit(cpu_pod(keys, requests), node(f"cpu={cores}m"))
    assert sum(in_millis(sized.requests("cpu"))) == min(
        max(cores * thousandths // 1000, minimum), minimum + span
    )


@given(
    st.lists(st.tuples(millis, millis).map(sorted), min_size=1, max_size=6),
    st.integers(1, 100),
    st.integers(0, 100),
)
def test_a_request_never_passes_its_limit(declared, request, limit):
    keys = {"request-cpu": f"{request}%"} | ({"limit-cpu": f"{limit}%"} if limit else {})
    sized = admit(cpu_pod(keys, *zip(*declared, strict=True)))
    assert all(map(int.__le__, in_millis(sized.requests("cpu")), in_millis(sized.limits("cpu"))))


@settings(max_examples=600)
@given(st.integers(0, 2**32))
def test_whatever_the_settings_a_valid_pod_stays_valid_and_a_second_pass_is_empty(seed):
    rng = Random(seed)
    rules = [*generate.random_limit_ranges(rng), *generate.random_policies(rng)]
    webhook = Webhook(*generate.NODES, *generate.TOPOLOGIES, *generate.tenants(), *rules)
    limits = webhook.state.limits(NAMESPACE)
    before = defaulted(msgspec.convert(generate.random_pod(rng), Pod), limits)
    assume(not any(violation(before.spec, sizes_of(before.spec), each, limits) for each in generate.LADDERS))
    declared = json.loads(msgspec.json.encode(before))

    admitted = webhook.admit(declared)
    after = msgspec.convert(admitted.pod, Pod)
    assert not any(violation(after.spec, sizes_of(after.spec), each, limits) for each in generate.LADDERS)
    if after.spec != before.spec:  # the API server's defaulting must find nothing to add
        assert sizes_of(defaulted(after, limits).spec) == sizes_of(after.spec)
    assert admitted.holders.get("init") == Admitted(declared).holders.get("init")

    named = json.dumps(
        [declared["metadata"].get("annotations"), [each for each in rules if each["kind"] != "LimitRange"]]
    )
    for resource in ("cpu", "memory", "ephemeral-storage", generate.GPU):
        if f"-{resource.replace('/', '_')}" not in named and "pod" not in admitted.holders:
            for side in ("requests", "limits"):
                assert admitted.values(side, resource) == Admitted(declared).values(side, resource)


@settings(max_examples=1000)
@given(st.integers(0, 2**32))
def test_without_a_minimum_growth_takes_only_the_nodes_room_and_four_fifths_of_a_quota(seed):
    rng = Random(seed)
    raw = generate.random_pod(rng)
    raw["spec"]["nodeName"] = name = rng.choice(generate.NODES)["metadata"]["name"]
    annotations = raw["metadata"].get("annotations", {})
    raw["metadata"]["annotations"] = {
        key: value for key, value in annotations.items() if "minimum" not in key
    }
    taken = " ".join(f"{resource}={rng.choice(generate.LADDERS[resource])}" for resource in ("cpu", "memory"))
    hard = f"requests.cpu={rng.choice('159')} limits.memory={rng.choice('159')}Gi"
    rules = [*generate.random_limit_ranges(rng), *rng.choice([[], [quota(hard)]])]
    webhook = Webhook(
        *generate.NODES, *generate.TOPOLOGIES, pod({}, container("db", taken), node=name), *rules
    )
    limits = webhook.state.limits(NAMESPACE)
    before = defaulted(msgspec.convert(raw, Pod), limits)
    assume(not any(violation(before.spec, sizes_of(before.spec), each, limits) for each in generate.LADDERS))

    after = msgspec.convert(webhook.admit(json.loads(msgspec.json.encode(before))).pod, Pod)
    declared, sized = (pod_totals(each.spec, sizes_of(each.spec)) for each in (before, after))
    room = room_for(webhook.state, before, NAMESPACE, webhook.state.nodes[name])
    for bounds in (room.node, room.quota.most):
        for key in bounds.keys():
            assert sized.amount(key) <= max(bounds.amount(key), declared.amount(key)), key
    assert not any(violation(after.spec, sizes_of(after.spec), each, limits) for each in generate.LADDERS)
