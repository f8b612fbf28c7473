"""Beside the Vertical Pod Autoscaler, and under the pod-level defaulting of 1.34 and of 1.37."""

import copy

import msgspec
import pytest

from tests.builders import (
    ENABLED,
    NAMESPACE,
    Webhook,
    container,
    limit_range,
    namespace,
    node,
    pod,
    resources,
)
from webhook.model.live import LivePod
from webhook.resize.decision import Verdict, decide
from webhook.resources import format_quantity, parse_quantity

RECOMMENDED = {"cpu": "300m", "memory": "200Mi"}


def vpa(declared, scales_limits):
    """What its admission controller does to a pod with one container."""
    changed = copy.deepcopy(declared)
    held, said = changed["spec"]["containers"][0]["resources"], []
    for resource, text in RECOMMENDED.items():
        request, new = parse_quantity(held["requests"][resource]), parse_quantity(text)
        limit = parse_quantity(held.get("limits", {}).get(resource, 0))
        if limit and scales_limits:
            held["limits"][resource] = format_quantity(new * limit // request, resource)
            said.append(f"{resource} limit")
        held["requests"][resource] = format_quantity(
            new if scales_limits else min(new, limit or new), resource
        )
        said.append(f"{resource} request")
    changed["metadata"]["annotations"]["vpaUpdates"] = (
        f"Pod resources updated by a: container 0: {', '.join(said)}"
    )
    return changed


@pytest.mark.parametrize(
    ("settings", "scales_limits"),
    [
        ({"request-memory": "400Mi", "limit-memory": "400Mi"}, True),
        ({"request-memory": "400Mi", "limit-memory": "none"}, True),
        ({"limit-cpu": "10%"}, True),
        ({"request-cpu": "300m", "request-memory": "200Mi", "limit-memory": "1Gi"}, True),
        ({"request-memory": "1Gi", "limit-memory": "2x request", "limit-cpu": "1"}, False),
    ],
)
def test_a_pod_ends_as_with_the_vpa_alone_whichever_is_called_first(settings, scales_limits):
    webhook = Webhook(node())
    declared = pod(settings, container("a", "cpu=100m memory=100Mi", "memory=400Mi"))
    alone = vpa(declared, scales_limits)
    vpa_first = webhook.admit(alone).pod
    vpa_second = webhook.admit(vpa(webhook.once(declared).pod, scales_limits)).pod
    assert vpa_first["spec"] == vpa_second["spec"] == alone["spec"]
    assert "nodeshare.io/declared" not in vpa_second["metadata"]["annotations"]


def test_the_vpas_limit_stays_within_a_limit_range():
    webhook = Webhook(node(), limit_range(max="memory=600Mi"))
    declared = pod({"limit-memory": "1x request"}, container("a", "cpu=100m memory=100Mi", "memory=400Mi"))
    sized = webhook.admit(vpa(webhook.once(declared).pod, scales_limits=True))
    assert (sized.requests("memory"), sized.limits("memory")) == (["150Mi"], ["600Mi"])


def two_containers(settings, level):
    first, second = (
        container(name, f"cpu={cpu}m memory=100Mi", "memory=200Mi") for name, cpu in (("a", 300), ("b", 100))
    )
    return pod(settings, first, second, resources=level)


def test_a_pod_level_request_is_sized_alike_whether_it_is_defaulted_before_or_after_webhooks():
    webhook, settings = Webhook(node()), {"request-cpu": "50%", "exclude-containers": "b"}
    before = webhook.admit(two_containers(settings, resources("cpu=400m memory=200Mi", "cpu=4")))
    after = webhook.admit(two_containers(settings, resources("", "cpu=4")))
    assert before.requests("cpu") == ["1500m", "100m", "2"]
    assert after.pod == before.pod


def test_a_pod_level_limit_that_is_filled_in_after_webhooks_is_no_drift():
    webhook = Webhook(node(), namespace(ENABLED))
    settings = {"limit-memory": "1Gi", "exclude-containers": "b"}
    stored = webhook.admit(two_containers(settings, resources("cpu=1 memory=200Mi"))).pod
    assert [each["resources"]["limits"] for each in stored["spec"]["containers"]] == [
        {"memory": "824Mi"},
        {"memory": "200Mi"},
    ]
    stored["spec"]["resources"]["limits"] = {"memory": "1Gi"}
    stored["metadata"] |= {"name": "agent", "namespace": NAMESPACE}
    assert decide(msgspec.convert(stored, LivePod), webhook.state).verdict is Verdict.CONVERGED

    stored["metadata"]["annotations"]["nodeshare.io/limit-memory"] = "2Gi"
    assert webhook.admit(stored).limits("memory") == ["1848Mi", "200Mi", None]
