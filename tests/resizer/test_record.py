"""The stored formats: the record, both ways between this release and 0.1.0, and the halt."""

import json
from asyncio import sleep

import msgspec
import pytest

from tests.builders import container, pod, policy, resources
from tests.resizer.faulty_api import FaultyApi
from tests.resizer.pods import Cluster, running
from tests.resizer.virtual_time import in_virtual_time
from webhook.model.halts import ConfigMap, Halt
from webhook.model.objects import Meta
from webhook.model.record import read_record, write_record

DECLARED = "nodeshare.io/declared"
FIRST_RELEASE = {
    "version": 1,
    "containers": {
        "app": {
            "declared": resources("cpu=100m", "memory=1Gi"),
            "written": resources("cpu=400m"),
            "target": resources("cpu=800m"),
        }
    },
    "settings": "c30de03d",
    "probation": {"since": 1790000000, "restarts": 2, "ready": True, "failed": True},
}
HALT_NAME = "halt-logging-22e477b38e0a44b0"
STORED_HALT = {
    "version": 1,
    "namespace": "logging",
    "ownerKind": "DaemonSet",
    "ownerName": "agent",
    "ownerUid": "6f1c",
    "settings": "3b1f09ac",
    "reason": "oom-kill",
    "pod": "agent-4kq8z",
    "since": 1790000000,
    "until": 1790086400,
}


def test_a_record_of_the_first_release_is_read_whole():
    assert json.loads(write_record(read_record({DECLARED: json.dumps(FIRST_RELEASE)}))) == FIRST_RELEASE


@in_virtual_time
async def test_ours_keeps_each_field_that_the_first_release_requires():
    cluster = Cluster(policy({"request-cpu": "10%", "resize-pause": "0s"}))
    api = FaultyApi(cluster, running(cluster.admitted(pod({}, container("app", "cpu=100m")))))
    async with api.replica():
        cluster.put(policy({"request-cpu": "5%", "resize-pause": "1s"}))
        await sleep(5)
    record = api.record()
    assert (record["version"], record["policy"], record["nodeAmounts"]) == (1, "sizes", {"cpu": "4"})
    assert record["containers"]["app"] == {
        "declared": resources("cpu=100m"),
        "written": resources("cpu=200m"),
        "beforeCut": resources("cpu=400m"),
    }
    assert [type(record["probation"][key]) for key in ("since", "restarts", "ready")] == [int, int, bool]


@pytest.mark.parametrize("change", [{"version": 2}, {"resizePause": -1}, {"nodeAmounts": {"cpu": "lots"}}])
def test_one_that_is_not_ours_counts_as_none(change):
    assert read_record({DECLARED: json.dumps(FIRST_RELEASE | change)}) is None


@pytest.mark.parametrize(
    ("name", "change", "is_read"),
    [
        (HALT_NAME, {}, True),
        (HALT_NAME, {"later": 1}, True),
        (HALT_NAME, {"version": 2}, False),
        ("other", {}, False),
    ],
)
def test_a_stored_halt_opens_under_its_own_name_and_version(name, change, is_read):
    halt = Halt.of(ConfigMap(Meta(name), {"halt": json.dumps(STORED_HALT | change)}))
    assert msgspec.to_builtins(halt) == (STORED_HALT if is_read else None)
