import json
import random
import tracemalloc

import msgspec
import pytest

from tests.builders import ENABLED, Webhook, admit, container, node, pod, policy
from tests.model.cluster import large_policy
from webhook.model.objects import OverLimit, SizingPolicy
from webhook.model.policies import MAX_POLICIES, Policies

PLAIN = pod({}, container("a", "cpu=1m"))


def stored(name, kib=0, second=0, namespace="apps"):
    obj = policy({"exclude-containers": "x" * kib * 1024}, name, namespace)
    obj["metadata"]["creationTimestamp"] = f"2027-01-01T00:00:{second:02}Z"
    return msgspec.convert(obj, SizingPolicy)


def holding(*objects):
    policies = Policies()
    for each in objects:
        policies.put(each)
    return policies


def over(policies):
    return {key for key, spec in policies.items() if isinstance(spec, OverLimit)}


def test_the_newest_are_past_the_limit_whatever_the_order_of_arrival():
    objects = [stored(f"p{9 - age}", 120, age) for age in range(10)] + [stored("p", 120, 59, "other")]
    for seed in range(5):
        random.Random(seed).shuffle(objects)
        policies = holding(*objects)
        assert over(policies) == {"apps/p1", "apps/p0"} and not policies.missing
        assert all(map(policies.holds, objects))


def test_the_number_is_limited_too():
    assert over(holding(*(stored(f"p{n:04}") for n in range(MAX_POLICIES + 1)))) == {"apps/p2000"}


def test_one_policy_that_is_too_large_takes_nothing_from_the_others():
    assert over(holding(stored("huge", 1024), stored("small", 1, 1))) == {"apps/huge"}


@pytest.mark.parametrize("change", [lambda all: all.remove("apps/p0"), lambda all: all.put(stored("p0"))])
def test_a_policy_that_is_within_the_limit_again_is_missing_until_it_is_put(change):
    objects = [stored(f"p{age}", 120, age) for age in range(9)]
    policies = holding(*objects)
    change(policies)
    assert policies.missing == {"apps/p8"} and not policies.holds(objects[8])
    policies.put(objects[8])
    assert not policies.missing and not over(policies)


def test_a_pod_is_told_that_its_policy_is_past_a_limit():
    sized = admit(PLAIN, policy({"request-cpu": "1", "exclude-containers": "x" * 2**17}))
    assert sized.requests("cpu") == ["1m"] and "policy sizes: its spec is larger than 128 KiB" in sized.status


@pytest.mark.parametrize(("own", "cpu"), [(30, "1"), (31, "1m")])
def test_a_policys_own_settings_count_again_for_each_override(own, cpu):
    containers = {f"c{n}": {"request-cpu": "1"} for n in range(own - 1)} | {"a": {"request-cpu": "1"}}
    overrides = [{"nodeSelector": {"matchLabels": {"a": "b"}}, "settings": {"fit": "true"}}] * 64
    assert admit(PLAIN, policy({}, containers=containers, overrides=overrides)).requests("cpu") == [cpu]


def test_150_large_policies_in_use_take_a_small_part_of_a_replicas_memory():
    webhook, texts = Webhook(node()), [json.dumps(large_policy(number)) for number in range(150)]
    tracemalloc.start()
    try:
        for each in texts:
            webhook.state.policies.put(msgspec.json.decode(each, type=SizingPolicy))
        pods = [pod({}, container("a", "cpu=1m"), labels=ENABLED | {"app": f"app-{n}"}) for n in range(150)]
        sizes = [webhook.once(each).requests("cpu")[0] for each in pods]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert sizes == ["400m"] * 13 + ["1m"] * 137
    assert peak < 30 * 2**20
