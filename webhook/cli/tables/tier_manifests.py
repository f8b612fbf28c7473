"""What `tiers` prints on stdout: the manifests, or a script that applies them by a rolling update."""

import shlex
from collections.abc import Iterable, Iterator, Sequence

from webhook.cli.output_yaml import to_yaml
from webhook.model.names import TIER
from webhook.reports.tiers import TieredDaemonSet
from webhook.reports.tiers.manifests import OTHER, Json, Rewrite

_PODS_A_COMMAND = 200


def yaml_stream(documents: Iterable[str | Json]) -> str:
    texts = (each if isinstance(each, str) else to_yaml(each, in_brackets=["values"]) for each in documents)
    return "".join("---\n" + text.removesuffix("\n") + "\n" for text in texts)


def script(found: Sequence[TieredDaemonSet], rewrite: Rewrite, kubectl_flags: Sequence[str]) -> str:
    lines = ["#!/bin/sh", "# Moves running pods to their tiers. It is safe to run again.", "set -eu"]
    for each in found:
        kubectl = shlex.join(["kubectl", *kubectl_flags, f"--namespace={each.namespace}"])
        # Under any other manager's name, the tool's own next change would be a conflict.
        manager = each.switch.field_manager
        server_side = f" --server-side --field-manager={shlex.quote(manager)}" if manager else ""
        apply = f"manifests | {kubectl} apply -f -{server_side}"
        manifests = yaml_stream(rewrite.daemon_sets[each.namespace, each.name])
        lines += [
            "",
            f"manifests() {{\ncat <<'END'\n{manifests}END\n}}",
            *_hand_over(each, kubectl, apply),
            apply,
        ]
    return "\n".join(lines) + "\n"


def _hand_over(tiered: TieredDaemonSet, kubectl: str, apply: str) -> Iterator[str]:
    names, switch = [tier.name for tier in tiered.tiers], tiered.switch
    if not switch.moving and set(switch.present) <= set(names):
        return
    yield "# Stop here if the API server would refuse them."
    yield f"{apply} --dry-run=server >/dev/null"
    yield "# Delete the DaemonSets and keep their pods. The original goes first, or it would adopt them."
    for group in ([tiered.name], dict.fromkeys(switch.present + names)):
        yield f"{kubectl} delete daemonset --cascade=orphan --ignore-not-found -- {shlex.join(group)}"
    yield "# Give each pod the labels of its tier. A pod may have gone since."
    for labels, pods in switch.pods.items():
        for start in range(0, len(pods), _PODS_A_COMMAND):
            words = shlex.join([*pods[start : start + _PODS_A_COMMAND], *labels])
            yield f"{kubectl} label pods --overwrite -- {words} || true"
    yield "# The tiers adopt their pods, and replace them by a rolling update. The original comes back last."
    yield f"{apply} --selector='{TIER}!={OTHER}'"
    adopted = "--for='jsonpath={.status.observedGeneration}=1'"
    yield f"{kubectl} wait daemonset {adopted} --timeout=5m -- {shlex.join(names)}"
