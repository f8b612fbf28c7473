"""Workloads as manifests hold them, with the fields that `plan` reads and the webhook does not."""

from typing import Any

import msgspec

from webhook.cluster.kinds import ApiKind
from webhook.model.objects import Pod, PodSpec, Workload, WorkloadSpec


class ManifestPodSpec(PodSpec):
    runtime_class_name: str = ""


class ManifestPod(Pod):
    spec: ManifestPodSpec = msgspec.field(default_factory=ManifestPodSpec)


class ManifestWorkloadSpec(WorkloadSpec):
    template: ManifestPod | None = None
    job_template: "ManifestWorkload | None" = None
    parallelism: int | None = None


class ManifestWorkload(Workload):
    spec: ManifestWorkloadSpec = msgspec.field(default_factory=ManifestWorkloadSpec)


KINDS: dict[str, ApiKind[Any]] = {
    "ds": ApiKind("DaemonSet", "daemonsets", "apps/v1", ManifestWorkload),
    "deploy": ApiKind("Deployment", "deployments", "apps/v1", ManifestWorkload),
    "sts": ApiKind("StatefulSet", "statefulsets", "apps/v1", ManifestWorkload),
    "rs": ApiKind("ReplicaSet", "replicasets", "apps/v1", ManifestWorkload),
    "rc": ApiKind("ReplicationController", "replicationcontrollers", "v1", ManifestWorkload),
    "job": ApiKind("Job", "jobs", "batch/v1", ManifestWorkload),
    "cj": ApiKind("CronJob", "cronjobs", "batch/v1", ManifestWorkload),
    "po": ApiKind("Pod", "pods", "v1", ManifestPod),
}
"""By kubectl's short name."""
