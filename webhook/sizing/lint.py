"""What is wrong with a workload's or a policy's settings, for `/check` and `plan`."""

from collections.abc import Iterator

from webhook.model.names import CLUSTER_NODES, LABEL, TIER, opt_in
from webhook.model.notes import Note, Reason
from webhook.model.objects import Pod, PolicySpec, Workload
from webhook.model.state import ClusterState
from webhook.resources import REQUESTS, quoted
from webhook.settings.layers import split_annotation
from webhook.settings.parse import Settings, bad_settings
from webhook.settings.policies import Policy
from webhook.sizing.pod import prepare
from webhook.sizing.rules.containers import absent_notes

KARPENTER_LABEL = "karpenter.sh/nodepool"


def policy_notes(spec: PolicySpec) -> tuple[Note, ...]:
    return bad_settings(Policy("", spec).problems).problems


def workload_notes(workload: Workload, namespace: str, state: ClusterState) -> list[Note]:
    template = workload.template
    if template is None:
        return []
    notes = list(_misplaced(workload, template))
    prepared = prepare(template, namespace, state)
    if prepared is None:
        return notes
    labels = template.metadata.labels
    if opt_in(labels) is None and not state.opted_in(namespace, labels):
        where = (
            "is on the workload; put it on" if opt_in(workload.metadata.labels) else "is missing; put it on"
        )
        message = (
            f'pods will not be sized: the label {LABEL}: "true" {where} the pod template or the namespace'
        )
        notes.append(Note(Reason.NO_LABEL, message))
    if prepared.obstacle:
        notes.append(prepared.obstacle)
    variants = [prepared.settings_of(variant) for variant in prepared.variants()]
    for settings in variants:
        notes += [*settings.problems, *settings.notes, *absent_notes(template.spec, settings)]
    notes += _unknown_per(variants, state)
    if workload.kind == "DaemonSet" and TIER not in workload.metadata.labels:
        notes += _unbounded_under_karpenter(variants, state)
    return list(dict.fromkeys(notes))


def _misplaced(workload: Workload, template: Pod) -> Iterator[Note]:
    """Charts often put one set of annotations in both places, which is fine."""
    annotations = dict(workload.metadata.annotations)
    if workload.spec.job_template:
        annotations |= workload.spec.job_template.metadata.annotations
    keys = [key for key in annotations if split_annotation(key) and key not in template.metadata.annotations]
    if keys:
        more = f" and {len(keys) - 1} more" if len(keys) > 1 else ""
        cause = "settings on the workload have no effect"
        yield Note(
            Reason.MISPLACED, f"{cause}: move {quoted(keys[0], 120)}{more} to the pod template's annotations"
        )


def _unknown_per(variants: list[Settings], state: ClusterState) -> Iterator[Note]:
    unknown = {per for settings in variants for per in settings.per_resources} - {CLUSTER_NODES}
    for shape in {node.shape for node in state.nodes.values()} if unknown else ():
        unknown -= {resource for resource, nanos in shape.allocatable.items() if nanos}
    for per in sorted(unknown) if state.nodes else ():
        yield Note(Reason.UNKNOWN_PER, f"no node has {per}, so 'per {per}' counts 0")


def _unbounded_under_karpenter(variants: list[Settings], state: ClusterState) -> Iterator[Note]:
    unbounded = {
        rule.key[1]: None
        for settings in variants
        for rule in settings.all_rules()
        if rule.key[0] is REQUESTS and rule.follows_node and rule.maximum is None
    }
    if unbounded and any(KARPENTER_LABEL in node.labels for node in state.nodes.values()):
        for resource in unbounded:
            cause = "Karpenter takes the newest pod's size for every instance type"
            fix = f"split it with `nodeshare tiers`, or set maximum-request-{resource.replace('/', '_')}"
            yield Note(Reason.KARPENTER, f"the {resource} request has no maximum, and {cause}; {fix}")
