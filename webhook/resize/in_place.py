"""The part of a change that `pods/resize` can make without harm."""

from webhook.model.names import CPU, MEMORY
from webhook.model.pods import POD_LEVEL, Qos, Sizes, copied, long_running, properties_of, qos_class
from webhook.model.validation import violation
from webhook.resize.aim import differing, take_resource
from webhook.resize.holds import Hold, Holds
from webhook.resize.pod import INFEASIBLE, RESIZABLE, LivePod, kubelet_answer, started, statuses
from webhook.resources import LIMITS, MEBI, MILLI, REQUESTS, SIDES, ResourceProperties
from webhook.sizing.pod import PreparedPod

_UNITS = {CPU: MILLI, MEMORY: MEBI}


class InPlace:
    """Cuts `aim` down to `target`, and says in `holds` what was cut. Only `sized` resources may move."""

    def __init__(self, pod: LivePod, prepared: PreparedPod, aim: Sizes, sized: set[str]) -> None:
        self.target = copied(aim)
        self.holds: Holds = {}
        self._pod, self._prepared, self._current, self._sized = pod, prepared, prepared.current, sized
        self._started = started(pod)
        self._restarting = {
            (container.name, policy.resource_name)
            for container in long_running(pod.spec)
            for policy in container.resize_policy
            if policy.restart_policy == "RestartContainer" and container.name in self._started
        }
        for _, resource in differing(aim, self._current):
            if resource not in RESIZABLE:
                self._hold(Hold.NOT_RESIZABLE, resource, resource)
        if self.target == self._current:
            return
        if obstacle := self._obstacle():
            self._hold(obstacle, "", *RESIZABLE)
            return
        self._stay_burstable()
        for name in self.target:
            for resource in RESIZABLE:
                self._spare(name, resource)
        self._keep_class()
        self._keep_valid()

    def _hold(self, cause: Hold, detail: str, *resources: str) -> None:
        self.holds.setdefault(cause, detail)
        for resource in resources:
            take_resource(self.target, resource, self._current)

    def _obstacle(self) -> Hold | None:
        if POD_LEVEL in self._current:
            return Hold.POD_LEVEL
        if qos_class(self._current) is Qos.BEST_EFFORT:
            return Hold.BEST_EFFORT
        if any(each.state.running and each.resources is None for each in statuses(self._pod).values()):
            return Hold.OLD_KUBELET
        return None

    def _spare(self, name: str, resource: str) -> None:
        """Takes back what one container must not go through."""
        size, current = self.target[name], self._current[name]
        keys = request_key, limit_key = (REQUESTS, resource), (LIMITS, resource)
        if all(size.nanos.get(key) == current.nanos.get(key) for key in keys):
            return
        if (name, resource) in self._restarting:
            self.holds.setdefault(Hold.RESTART_POLICY, f"{resource} of {name}")
            _revert(size, current, resource)
            return
        if resource == MEMORY and name in self._started and self._tightens_memory(name):
            self.holds.setdefault(Hold.MEMORY_LIMIT, name)
            size.take(limit_key, current)
            if not size.nanos.get(request_key) and request_key not in current.nanos:
                size.take(request_key, current)  # that 0 was only for the sake of the new limit
        for key in keys:
            if key in current.nanos and key not in size.nanos:
                self.holds.setdefault(Hold.REMOVAL, f"{resource} {key[0]} of {name}")
                size.take(key, current)
        if size.nanos.get(limit_key) == 0 and size.nanos.get(request_key):
            _revert(
                size, current, resource
            )  # no request may pass a limit of 0, and a higher one would be new
        self.target[name] = size.force_limit_above_request()

    def _tightens_memory(self, name: str) -> bool:
        key = (LIMITS, MEMORY)
        limit, in_force = self.target[name].nanos.get(key), self._current[name]
        if limit == in_force.nanos.get(key):
            return False
        status = statuses(self._pod).get(name)
        if status and kubelet_answer(self._pod) == INFEASIBLE:  # the spec's limit never took effect
            in_force = properties_of(status.resources)
        return bool(limit and not 0 < in_force.nanos.get(key, 0) <= limit)

    def _stay_burstable(self) -> None:
        """One limit that is one unit higher is enough. The choice is the same on every pass."""
        if qos_class(self._current) is not Qos.BURSTABLE or qos_class(self.target) is not Qos.GUARANTEED:
            return
        spec = self._pod.spec
        for resource in filter(self._sized.__contains__, RESIZABLE):
            for container in long_running(spec):
                if (container.name, resource) not in self._restarting:
                    values = self.target[container.name].nanos
                    values[LIMITS, resource] += _UNITS[resource]
                    if not violation(spec, self.target, resource, self._prepared.limits):
                        return
                    values[LIMITS, resource] -= _UNITS[resource]

    def _keep_class(self) -> None:
        self._stay_burstable()
        before, after = qos_class(self._current), qos_class(self.target)
        if before is after:
            return
        for name, size in self.target.items():
            for resource in RESIZABLE:
                if size.nanos.get((REQUESTS, resource)) != size.nanos.get((LIMITS, resource)):
                    _revert(size, self._current[name], resource)
        if not self.holds:
            self.holds[Hold.QOS_CLASS] = f"{before} to {after}"
        if qos_class(self.target) is not before:
            self._hold(Hold.QOS_CLASS, f"{before} to {after}", *RESIZABLE)

    def _keep_valid(self) -> None:
        """LimitRanges judge the whole resized pod, and fill in their defaults first."""
        spec, limits = self._pod.spec, self._prepared.limits
        for resource in {resource for _, resource in differing(self.target, self._current)}:
            if problem := violation(spec, self.target, resource, limits):
                self._hold(Hold.LIMIT_RANGE, problem, resource)
        if self.target == self._current:
            return
        if qos_class(self.target) is not qos_class(self._current):
            self._hold(Hold.LIMIT_RANGE, "", *RESIZABLE)
        for resource in RESIZABLE:
            if problem := violation(spec, self.target, resource, limits):
                self._hold(Hold.LIMIT_RANGE, problem, *RESIZABLE)
        for name, size in self.target.items():
            for side, resource in sorted(limits.defaults.nanos.keys() - size.nanos.keys()):
                self._hold(Hold.LIMIT_RANGE, f"it would add {resource} {side} to {name}", *RESIZABLE)


def _revert(size: ResourceProperties, current: ResourceProperties, resource: str) -> None:
    for side in SIDES:
        size.take((side, resource), current)
