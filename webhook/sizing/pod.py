"""A pod with everything about it that does not depend on its node."""

import msgspec

from webhook.model.limit_ranges import NamespaceLimits
from webhook.model.names import MIRROR, VPA_UPDATES
from webhook.model.nodes import Node, NodeShape
from webhook.model.notes import Note, Reason
from webhook.model.objects import Pod
from webhook.model.pods import Holder, Sizes, holders, properties_of
from webhook.model.state import ClusterState
from webhook.model.topology import Numa
from webhook.resources import QuantityError
from webhook.settings.layers import Layer, annotation_layer
from webhook.settings.parse import Settings, bad_settings, parse_settings
from webhook.settings.policies import Policy, matching_policies
from webhook.sizing.record import Record, read_record, recover_declared

MAX_CONTAINERS = 512
MAX_VALUES = 4096


class PreparedPod(msgspec.Struct, gc=False):
    pod: Pod
    limits: NamespaceLimits
    annotations: Layer
    policy: Policy | None
    holders: list[Holder] = []
    current: Sizes = {}
    """What the pod holds now. Empty for a pod that we cannot read."""
    declared: Sizes = {}
    record: Record | None = None
    obstacle: Note | None = None
    """Why the pod stays as declared on every node, bad settings aside."""
    _settings: dict[int, Settings] = {}

    def settings_on(self, node: Node | None) -> Settings:
        return self.settings_of(self.variant_on(node))

    def variant_on(self, node: Node | None) -> int:
        """Which of the policy's overrides applies; -1 for none."""
        return self.policy.override_for(node.labels) if self.policy and node else -1

    def variants(self) -> range:
        return range(-1, len(self.policy.layers) - 1 if self.policy else 0)

    def settings_of(self, variant: int) -> Settings:
        if variant not in self._settings:
            if not self.policy:
                settings = parse_settings(self.annotations)
            elif self.policy.problems:
                settings = bad_settings(
                    [f"policy {self.policy.name}: {each}" for each in self.policy.problems]
                )
            else:
                settings = parse_settings(self.annotations.over(self.policy.layers[variant]))
            self._settings[variant] = settings
        return self._settings[variant]

    def basis_key(self, node: Node, state: ClusterState) -> tuple[NodeShape, Numa | None, int]:
        """Equal for nodes on which this pod gets an equal result, `fit` aside."""
        return node.shape, state.topologies.get(node.name), self.variant_on(node)


def prepare(pod: Pod, namespace: str, state: ClusterState) -> PreparedPod | None:
    """None for a pod that is not ours to size. The API server has defaulted the pod already."""
    annotations = pod.metadata.annotations
    layer = annotation_layer(annotations)
    policies = matching_policies(state, namespace, pod.metadata.labels)
    if not (layer or policies) or MIRROR in annotations:
        return None
    prepared = PreparedPod(pod, state.limits(namespace), layer, policies[0] if policies else None)
    prepared.obstacle = _read_sizes(prepared)
    if VPA_UPDATES in annotations:
        prepared.obstacle = Note(Reason.VPA, "the Vertical Pod Autoscaler manages this pod")
    return prepared


def _read_sizes(prepared: PreparedPod) -> Note | None:
    spec = prepared.pod.spec
    if len(spec.containers) + len(spec.init_containers) > MAX_CONTAINERS:
        return Note(Reason.TOO_LARGE, f"the pod has more than {MAX_CONTAINERS} containers")
    current: Sizes = {}
    values, held_by = 0, holders(spec)
    for name, held, _, _ in held_by:
        values += len(held.requests or ()) + len(held.limits or ()) if held else 0
        if values > MAX_VALUES:
            return Note(Reason.TOO_LARGE, f"the pod has more than {MAX_VALUES} requests and limits")
        if name in current:
            return Note(Reason.UNREADABLE, "two containers have the same name")
        try:
            current[name] = size = properties_of(held)
        except QuantityError as error:
            return Note(Reason.UNREADABLE, f"cannot read the pod's resources: {error}")
        if size.nanos and min(size.nanos.values()) < 0:
            return Note(Reason.UNREADABLE, "the pod declares a negative quantity")
    prepared.holders = held_by
    prepared.current = current
    prepared.record = read_record(prepared.pod.metadata.annotations)
    prepared.declared = recover_declared(current, prepared.record) if prepared.record else current
    return None
