import random

import msgspec
import pytest

from tests.builders import admit, container, pod, policy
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
