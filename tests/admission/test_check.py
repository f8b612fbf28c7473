import json

import pytest

from tests.builders import (
    ENABLED,
    Webhook,
    annotations,
    container,
    namespace,
    node,
    pod,
    policy,
    review,
    workload,
)
from webhook.admission.check import check

SHARE = {"request-cpu": "5%"}
KARPENTER = node(labels={"karpenter.sh/nodepool": "default"})


def template(settings, **options):
    return pod(settings, container("a"), node=None, **options)


def warnings(obj, *cluster):
    response = json.loads(check(json.dumps(review(obj)).encode(), Webhook(node(name="n0"), *cluster).state))[
        "response"
    ]
    assert response["allowed"] and "patch" not in response
    return response.get("warnings", [])


def cron_job(inner):
    return {"kind": "CronJob", "spec": {"jobTemplate": {"spec": {"template": inner}}}}


@pytest.mark.parametrize(
    ("obj", "cluster", "cause"),
    [
        (workload(template({"request-cpu": "5 percent"})), [], "at character 3"),
        (cron_job(template({"max-cpu": "1"})), [], "maximum-cpu?"),
        (
            workload(template({}), annotations=annotations(SHARE)),
            [],
            "move 'nodeshare.io/request-cpu' to the pod template",
        ),
        (workload(template(SHARE, labels={})), [], "is missing"),
        (workload(template(SHARE, labels={}), labels=ENABLED), [], "is on the workload"),
        (workload(template(SHARE)), [KARPENTER], "set maximum-request-cpu"),
        (workload(template({"request-cpu": "1 per nvidia.com/gpus"})), [], "no node has nvidia.com/gpus"),
        (workload(template({"b/request-cpu": "1"})), [], "no such container"),
        (
            workload(template({"minimum-cpu": "2"})),
            [policy({"maximum-cpu": "1"})],
            "is above settings.maximum-cpu",
        ),
        (workload(template(SHARE)) | {"spec": []}, [], "cannot read the object"),
        (policy({"maximum-memory": "4GB"}), [], "settings.maximum-memory='4GB'"),
        (policy(SHARE, selector={}), [], "selector is empty"),
        (
            policy(SHARE, selector={"matchExpressions": [{"key": "a", "operator": "In"}]}),
            [],
            "In needs values",
        ),
    ],
)
def test_a_mistake_gets_one_warning(obj, cluster, cause):
    [warning] = warnings(obj, *cluster)
    assert cause in warning


@pytest.mark.parametrize(
    ("obj", "cluster"),
    [
        (workload(template(SHARE)), []),
        (workload(template(SHARE), annotations=annotations(SHARE)), []),
        (workload(template(SHARE, labels={})), [namespace(ENABLED)]),
        (workload(template(SHARE, labels={"nodeshare.io/enabled": "false"})), []),
        (workload(template(SHARE | {"maximum-cpu": "2"})), [KARPENTER]),
        (workload(template({"request-cpu": "1", "limit-cpu": "50%"})), [KARPENTER]),
        (workload(template(SHARE), "Deployment"), [KARPENTER]),
        (policy(SHARE), []),
    ],
)
def test_what_is_fine_gets_none(obj, cluster):
    assert warnings(obj, *cluster) == []
