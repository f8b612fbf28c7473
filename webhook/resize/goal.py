"""The size that a live pod should have if there were room for it."""

from collections.abc import Callable
from fractions import Fraction
from typing import Final

from msgspec.structs import replace

from webhook.model.eligibility import target_node
from webhook.model.limit_ranges import NamespaceLimits
from webhook.model.live import LivePod, is_unschedulable
from webhook.model.names import CLUSTER_NODES, MIRROR, VPA_UPDATES
from webhook.model.nodes import Amounts, Node
from webhook.model.notes import Reason
from webhook.model.pods import Sizes, differing, sizes_of, with_resource
from webhook.model.record import Record, read_record, recover_declared
from webhook.model.room import Room
from webhook.model.state import ClusterState
from webhook.resize.changes import cut_resources
from webhook.resize.holds import Hold, Holds
from webhook.resources import ONE, Frozen, QuantityError
from webhook.sizing import PreparedPod, Result, prepare
from webhook.sizing.inputs import Placement
from webhook.sizing.size import finish, full_size

TOLERANCE: Final = Fraction(2, 100)
"""How far a node's amounts may move from those that a pod was sized on, before the pod follows."""

Sizer = Callable[[PreparedPod, Node, ClusterState, Amounts], tuple[Placement, Result]]
"""`full_size`, or something that remembers its results."""


class Goal(Frozen):
    pod: LivePod
    node: Node | None
    limits: NamespaceLimits
    current: Sizes
    declared: Sizes
    record: Record
    """The pod's own; an empty one where it has none."""
    grounds: Record
    """The settings and the node's amounts behind `sizes`, as a record would hold them."""
    sizes: Sizes
    holds: Holds = {}
    """Why `sizes` keeps values that sizing would not give."""
    prepared: PreparedPod | None = None
    result: Result | None = None
    """None for a pod without settings, or with bad ones."""
    removed: bool = False
    """Settings that sized the pod are gone."""
    full: tuple[Placement, Result] | None = None
    """What `result` was finished from."""

    @property
    def fit(self) -> bool:
        return self.result is None or self.result.settings.fit

    def all_settings(self) -> set[str]:
        """The digests of the pod's present settings, on any node."""
        prepared = self.prepared
        if prepared is None:
            return {self.grounds.settings}
        return {prepared.settings_of(variant).digest for variant in prepared.variants()}

    def within(self, room: Room) -> Result | None:
        """The pod's size in less room, on the same grounds."""
        if self.prepared is None or self.full is None:
            return None
        return finish(self.prepared, *self.full, room)


def goal_of(pod: LivePod, state: ClusterState, sizer: Sizer = full_size) -> Goal | None:
    """None for a pod that is not ours to size."""
    prepared = prepare(pod, pod.metadata.namespace, state)
    if prepared is None:
        return _without_settings(pod, state)
    if prepared.obstacle:
        return None
    name, record, current = target_node(pod.spec), prepared.record or Record(), prepared.current
    node = state.nodes.get(name)
    unchanged = Goal(pod, node, prepared.limits, current, prepared.declared, record, record, current)
    if problems := prepared.settings_on(node).problems:
        return replace(unchanged, holds={Hold.BAD_SETTING: problems[0].message})
    if not name:
        return replace(unchanged, prepared=prepared) if is_unschedulable(pod) else None
    if node is None:
        return replace(unchanged, holds={Hold.NO_NODE: name})

    full, result, holds = _sized_with_tolerance(prepared, node, state, record, sizer)
    goal = replace(
        unchanged,
        grounds=result.record(current),
        sizes=result.wanted,
        holds=holds,
        prepared=prepared,
        result=result,
        full=full,
    )
    goal = _keep_what_cannot_be_sized(_keep_for_unrecorded_per(goal, result), result)
    return _notice_lost_policy(goal, state)


def _without_settings(pod: LivePod, state: ClusterState) -> Goal | None:
    """The way back: a pod that we sized, and whose settings are all gone, returns to its declared values."""
    meta = pod.metadata
    record = read_record(meta.annotations)
    if record is None or MIRROR in meta.annotations or VPA_UPDATES in meta.annotations:
        return None
    try:
        current = sizes_of(pod.spec)
    except QuantityError:
        return None
    declared = recover_declared(current, record)
    if declared == current and record.probation is None:
        return None
    node, limits = state.nodes.get(target_node(pod.spec)), state.limits(meta.namespace)
    if node is None and pod.spec.node_name:
        holds = {Hold.NO_NODE: pod.spec.node_name}
        return Goal(pod, None, limits, current, declared, record, record, current, holds)
    goal = Goal(pod, node, limits, current, declared, record, replace(record, settings=""), declared)
    return _after_removal(goal, state)


def _sized_with_tolerance(
    prepared: PreparedPod, node: Node, state: ClusterState, record: Record, sizer: Sizer
) -> tuple[tuple[Placement, Result], Result, Holds]:
    """A pod stays on the amounts that it was sized on while its node's are near them.

    So it does for a `per` resource that drops to 0, as it does while a device plugin restarts.
    """
    full = sizer(prepared, node, state, {})
    result = finish(prepared, *full, None)
    if result.wanted == prepared.current:
        return full, result, {}
    settings, amounts = result.settings, result.node_amounts
    near: Amounts = {}
    dropped: Amounts = {}
    for name, recorded in record.node_amounts.items():
        if name not in amounts or amounts[name] == recorded:
            continue
        if not amounts[name] and name in settings.per_resources:
            dropped[name] = recorded
        elif record.settings == settings.digest and _is_near(name, amounts[name], recorded, state):
            near[name] = recorded
    if near or dropped:
        full = sizer(prepared, node, state, amounts | near | dropped)
        result = finish(prepared, *full, None)
    return full, result, {Hold.PER_DROPPED: ", ".join(dropped)} if dropped else {}


def _is_near(name: str, amount: int, recorded: int, state: ClusterState) -> bool:
    if name == CLUSTER_NODES:
        return state.cluster_nodes(recorded // ONE) * ONE == recorded
    return abs(amount - recorded) <= recorded * TOLERANCE


def _keep_for_unrecorded_per(goal: Goal, result: Result) -> Goal:
    """A record of 0.1.0 does not say whether the node once had a `per` resource that it lacks now."""
    record = goal.record
    if goal.node is None or not record.is_from_first_release:
        return goal
    allocatable, same_settings = goal.node.shape.allocatable, record.settings == result.settings.digest
    for per in result.settings.per_resources:
        if per != CLUSTER_NODES and not allocatable.get(per) and (per in allocatable or same_settings):
            for resource in cut_resources(goal.current, goal.sizes):
                goal = _keeping(goal, resource, Hold.PER_DROPPED, per)
    return goal


def _keep_what_cannot_be_sized(goal: Goal, result: Result) -> Goal:
    """A resource that no setting names returns to declared. One that sizing gave up on stays as it is."""
    for resource in sorted({key[1] for key in differing(goal.sizes, goal.current)} - result.resources):
        if resource in result.settings.resources:
            notes = [
                each for each in result.notes if each.resource == resource or each.reason is Reason.NO_SHARE
            ]
            goal = _keeping(goal, resource, Hold.NOT_SIZED, notes[0].message if notes else resource)
        else:
            goal = replace(goal, removed=True)
    return goal


def _notice_lost_policy(goal: Goal, state: ClusterState) -> Goal:
    """A record of 0.1.0 names no policy, so there other settings may mean that one is gone."""
    record, grounds = goal.record, goal.grounds
    if not grounds.policy:
        lost = record.policy or (record.is_from_first_release and record.settings != grounds.settings)
        return _after_removal(goal, state) if lost else goal
    replaced = record.policy and f"{goal.pod.metadata.namespace}/{record.policy}" not in state.policies
    return replace(goal, removed=True) if replaced else goal


def _after_removal(goal: Goal, state: ClusterState) -> Goal:
    """The `resize` and `resize-pause` that the record last saw still apply."""
    record = goal.record
    resize = record.resize and goal.grounds.resize
    goal = replace(
        goal, grounds=replace(goal.grounds, resize=resize, resize_pause=record.resize_pause), removed=True
    )
    had_policy = bool(record.policy) or record.is_from_first_release
    if had_policy and goal.sizes != goal.current and not state.policy_removals_are_real():
        holds = {Hold.SETTINGS_GONE: record.policy}
        return replace(goal, grounds=record, sizes=goal.current, holds=holds, prepared=None, result=None)
    return goal


def _keeping(goal: Goal, resource: str, hold: Hold, detail: str) -> Goal:
    sizes = with_resource(goal.sizes, resource, goal.current)
    return replace(goal, sizes=sizes, holds={hold: detail} | goal.holds)
